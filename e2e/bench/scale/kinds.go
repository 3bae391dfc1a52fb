package main

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

// A shape is what the benchmark varies in a service.
type shape struct {
	// model tells one storage URI from another.
	model int
	// second adds a workload: a transformer, or prefill pods.
	second bool
	// broken names a runtime or a config that does not exist.
	broken, stopped bool
}

// A kind is one kind of service, with its manager.
type kind struct {
	name, manager string
	// webhooks are the action, version and lower-case kind of each.
	webhooks [][3]string
	// finalizer is the one that KServe leaves, and brokenReason is that of a broken shape.
	finalizer, brokenReason string
	// workloads are what the names of its first and second Deployment add to its own.
	workloads [2]string
	// children are the kinds that a running service must have.
	children []string
	build    func(meta metav1.ObjectMeta, uri string, s shape) client.Object
	// caughtUp, if set, checks a write that the manager puts off, and that its queues therefore do not show.
	caughtUp func(ctx context.Context, r *rig, services int) error
}

var inferenceServices = &kind{
	name: "InferenceService", manager: "isvc-manager", finalizer: "inferenceservice.finalizers", brokenReason: "RuntimeNotRecognized",
	webhooks:  [][3]string{{"mutate", "v1beta1", "inferenceservice"}, {"validate", "v1beta1", "inferenceservice"}, {"validate", "v1alpha1", "clusterservingruntime"}},
	workloads: [2]string{"-predictor", "-transformer"}, children: []string{"Service", "HorizontalPodAutoscaler", "Ingress"},
	build: func(meta metav1.ObjectMeta, uri string, s shape) client.Object {
		svc := &v1beta1.InferenceService{ObjectMeta: meta}
		svc.Spec.Predictor.Model = &v1beta1.ModelSpec{ModelFormat: v1beta1.ModelFormat{Name: "sklearn"}}
		if svc.Spec.Predictor.Model.StorageURI = &uri; s.broken {
			svc.Spec.Predictor.Model.Runtime = new("absent")
		}
		if s.second {
			svc.Spec.Transformer = &v1beta1.TransformerSpec{}
			svc.Spec.Transformer.Containers = []corev1.Container{{Name: v1beta1.ServerContainer, Image: "transformer"}}
		}
		return svc
	},
}

var llmServices = &kind{
	name: "LLMInferenceService", manager: "llmisvc-manager", finalizer: "serving.kserve.io/llmisvc-finalizer", brokenReason: "ConfigNotFound",
	webhooks:  [][3]string{{"validate", "v1alpha2", "llminferenceservice"}},
	workloads: [2]string{"-kserve", "-kserve-prefill"}, children: []string{"Service", "Secret"},
	caughtUp: presetsCount,
	build: func(meta metav1.ObjectMeta, uri string, s shape) client.Object {
		svc := &v1alpha2.LLMInferenceService{ObjectMeta: meta}
		if svc.Spec.Model.URI = uri; s.broken {
			svc.Spec.BaseRefs = []corev1.LocalObjectReference{{Name: "absent"}}
		}
		if s.second {
			svc.Spec.Prefill = &v1alpha2.WorkloadSpec{}
		}
		return svc
	},
}

// presetsCount checks that each preset in use counts all services in its status.
func presetsCount(ctx context.Context, r *rig, services int) error {
	var presets v1alpha2.LLMInferenceServiceConfigList
	if err := r.List(ctx, &presets); err != nil {
		return err
	}
	for _, preset := range presets.Items {
		if len(preset.Status.ReferencedBy) == 0 {
			continue
		}
		if use := preset.Status.Condition(v1alpha2.ConfigInUse).Message; !strings.Contains(use, fmt.Sprintf(" %d more ", services-1)) {
			return fmt.Errorf("preset %s says that %s", preset.Name, use)
		}
	}
	return nil
}

func modelURI(name string, s shape) string {
	return fmt.Sprintf("s3://models/%s/%d/files", name, s.model)
}

func (k *kind) service(namespace, name string, s shape) client.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	if s.stopped {
		meta.Annotations = map[string]string{serving.StopAnnotation: "true"}
	}
	return k.build(meta, modelURI(name, s), s)
}

func statusOf(service client.Object) *serving.Status {
	if svc, is := service.(*v1beta1.InferenceService); is {
		return &svc.Status.Status
	}
	return &service.(*v1alpha2.LLMInferenceService).Status.Status
}
