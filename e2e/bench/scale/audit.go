package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

var childKinds = []schema.GroupVersionKind{
	{Group: "apps", Version: "v1", Kind: "Deployment"}, {Version: "v1", Kind: "Service"}, {Version: "v1", Kind: "Secret"},
	{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}, {Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"},
	{Version: "v1", Kind: "ServiceAccount"}, {Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "Role"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "RoleBinding"},
}

// faults are what an audit finds.
type faults struct{ orphans, stuck, wrong []error }

func (f *faults) err() error { return errors.Join(slices.Concat(f.orphans, f.stuck, f.wrong)...) }

// A subject is a stored service, and what its spec asks for.
type subject struct {
	client.Object
	kind *kind
	uri  string
	shape
}

func (r *rig) list(ctx context.Context, gvk schema.GroupVersionKind) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	err := r.List(ctx, &list, client.InNamespace(loadNamespace))
	return list.Items, err
}

func (r *rig) subjects(ctx context.Context) (map[types.UID]subject, error) {
	var services v1beta1.InferenceServiceList
	var llms v1alpha2.LLMInferenceServiceList
	err, all := errors.Join(r.List(ctx, &services), r.List(ctx, &llms)), map[types.UID]subject{}
	isStopped := func(obj client.Object) bool { return obj.GetAnnotations()[serving.StopAnnotation] == "true" }
	for _, svc := range services.Items {
		model := svc.Spec.Predictor.Model
		all[svc.UID] = subject{&svc, inferenceServices, *model.StorageURI, shape{second: svc.Spec.Transformer != nil, broken: model.Runtime != nil, stopped: isStopped(&svc)}}
	}
	for _, svc := range llms.Items {
		all[svc.UID] = subject{&svc, llmServices, svc.Spec.Model.URI, shape{second: svc.Spec.Prefill != nil, broken: len(svc.Spec.BaseRefs) > 0, stopped: isStopped(&svc)}}
	}
	return all, err
}

// audit reads the API server, and not a cache. It judges from each service's spec alone.
func (r *rig) audit(ctx context.Context) (*faults, error) {
	subjects, err := r.subjects(ctx)
	var deployments appsv1.DeploymentList
	if err = errors.Join(err, r.List(ctx, &deployments)); err != nil {
		return nil, err
	}
	found, children := &faults{}, map[types.UID][]string{}
	for _, gvk := range childKinds {
		all, err := r.list(ctx, gvk)
		if err != nil {
			return nil, err
		}
		for _, child := range all {
			owner := ptr.Deref(metav1.GetControllerOf(&child), metav1.OwnerReference{}).UID
			children[owner] = append(children[owner], gvk.Kind)
			if s, exists := subjects[owner]; !exists || !s.mayHave(child.Name) {
				found.orphans = append(found.orphans, fmt.Errorf("%s %s is an orphan", gvk.Kind, child.Name))
			}
		}
	}
	for uid, s := range subjects {
		if s.GetDeletionTimestamp() != nil {
			found.stuck = append(found.stuck, fmt.Errorf("%s is held by %q", s.GetName(), s.GetFinalizers()))
		} else if err := cmp.Or(s.checkStatus(), s.checkChildren(deployments.Items, children[uid])); err != nil {
			found.wrong = append(found.wrong, fmt.Errorf("%s %s: %w", s.kind.name, s.GetName(), err))
		}
	}
	return found, nil
}

// mayHave allows a broken service the children of its last good spec.
func (s subject) mayHave(child string) bool {
	return !s.stopped && (s.broken || s.second || !strings.HasPrefix(child, s.GetName()+s.kind.workloads[1]))
}

func (s subject) checkStatus() error {
	status, want := statusOf(s.Object), "True"
	if s.stopped {
		want = "False Stopped"
	} else if s.broken {
		want = "False " + s.kind.brokenReason
	}
	ready := ptr.Deref(status.Condition(serving.Ready), serving.Condition{})
	if got := strings.TrimSpace(string(ready.Status) + " " + ready.Reason); got != want || status.ObservedGeneration != s.GetGeneration() || status.IsTrue(serving.Reconciling) {
		return fmt.Errorf("at generation %d Ready should be %s, and the status is %+v", s.GetGeneration(), want, status)
	}
	return nil
}

// checkChildren is given the kinds of the service's children.
func (s subject) checkChildren(deployments []appsv1.Deployment, kinds []string) error {
	if s.stopped || s.broken {
		return nil
	}
	for _, kind := range s.kind.children {
		if !slices.Contains(kinds, kind) {
			return fmt.Errorf("it has no %s", kind)
		}
	}
	for n, suffix := range s.kind.workloads {
		i := slices.IndexFunc(deployments, func(d appsv1.Deployment) bool { return d.Name == s.GetName()+suffix })
		if i < 0 && (n == 0 || s.second) {
			return fmt.Errorf("it has no Deployment %s", s.GetName()+suffix)
		} else if n == 0 && !slices.ContainsFunc(deployments[i].Spec.Template.Spec.InitContainers, func(c corev1.Container) bool { return slices.Contains(c.Args, s.uri) }) {
			return fmt.Errorf("its pods do not download %s", s.uri)
		}
	}
	return nil
}
