package engine

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/monitor"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// Observed is what the cluster holds for one workload. Its objects share memory with the cache.
type Observed struct {
	// History has the workload's records, whichever resource of this name they were written for.
	History []Stored
	// Slots has an entry for each of the Spec's.
	Slots []ObservedSlot
	// Pods are all of the resource's.
	Pods []corev1.Pod
	// Service is empty if there is none. So are the two autoscalers.
	Service      corev1.Service
	HPA          autoscalingv2.HorizontalPodAutoscaler
	ScaledObject kedav1.ScaledObject
	Activator    ObservedActivator
	// HasGateway is true if the gateway for language models is installed. It is set only for a workload with an offer.
	HasGateway bool
	Findings   monitor.Findings
	// Prometheus is set only for a workload with queries, and has no URL if the administrator has named none.
	Prometheus ObservedPrometheus
	// Log is what Result.Log asked for, or nil.
	Log *string
	// Refusal is set if the API server has refused a step for the canary in this pass.
	Refusal error
}

// An ObservedSlot has the stored objects of a Slot. Any may be nil.
type ObservedSlot struct{ Workload, Replaces, Workers client.Object }

// running returns the workload that the slot's revision is read from, or nil.
func (o ObservedSlot) running() client.Object { return cmp.Or(o.Workload, o.Replaces) }

// ObservedPrometheus is the server for queries, and the label by which it tells namespaces apart.
type ObservedPrometheus struct {
	monitor.Prometheus
	NamespaceLabel string
}

// ObservedActivator has the EndpointSlices that show where the activator stands.
type ObservedActivator struct {
	// Namespace is the activator's, and Replicas list its pods.
	Namespace string
	Replicas  []discoveryv1.EndpointSlice
	// Entries lead from the workload's Service to those pods, and Direct to the workload's own.
	Entries, Direct []discoveryv1.EndpointSlice
}

// Observe reads from the cache what Plan needs. It also fills in what the spec takes from the resource's metadata.
func (r *Runner) Observe(ctx context.Context, spec *Spec) (o Observed, err error) {
	spec.Owner, spec.Noted = r.owner(), r.Notes.Rollouts[spec.Name]
	spec.Canary.Approved, spec.Canary.Retried = r.resource.GetAnnotations()[serving.ApproveAnnotation], r.resource.GetAnnotations()[serving.RetryAnnotation]
	existing := func(name string, into client.Object) (found bool) {
		if err != nil || name == "" || (!builtInKinds.Has(reflect.TypeOf(into)) && !r.scope.Kinds.Known(into)) {
			return false
		}
		if found, err = r.scope.Writer.Existing(ctx, name, into); !found {
			reflect.ValueOf(into).Elem().SetZero() // It may be someone else's.
		}
		return found
	}
	stored := func(like client.Object) client.Object {
		if like != nil {
			if obj := like.DeepCopyObject().(client.Object); existing(like.GetName(), obj) {
				return obj
			}
		}
		return nil
	}
	for _, slot := range spec.Slots {
		o.Slots = append(o.Slots, ObservedSlot{stored(slot.Workload), stored(slot.Replaces), stored(slot.Workers)})
	}
	existing(spec.Service, &o.Service)
	existing(spec.Scaling.HPAName, &o.HPA)
	existing(spec.Scaling.ScaledObjectName, &o.ScaledObject)
	o.Pods, o.History = r.pods, r.historyOf(spec.Name)
	if err == nil && spec.Scaling.Activator != nil {
		o.Activator, err = r.observeActivator(ctx, spec.Service)
	}
	if err == nil {
		err = r.observeJudges(ctx, spec, &o)
	}
	return o, err
}

// observeJudges finds what a canary can be judged by.
func (r *Runner) observeJudges(ctx context.Context, spec *Spec, o *Observed) error {
	s := r.scope
	if o.Findings = r.engine.monitor.Findings(s.Owner, spec.Name); spec.Offer != nil {
		gateways, err := activation.ReplicaSlices(ctx, s.Cache, s.Settings.Namespace(), activation.RoleGateways)
		if o.HasGateway = len(gateways) > 0; err != nil {
			return err
		}
	}
	if len(spec.Canary.Rollout.Queries) == 0 {
		return nil
	}
	cfg, err := s.Settings.Get(ctx)
	if err != nil {
		return err
	}
	given, secret := cfg.Rollout.Prometheus, &corev1.Secret{}
	if given.SecretName != "" {
		err = s.References.Get(ctx, client.ObjectKey{Namespace: s.Settings.Namespace(), Name: given.SecretName}, secret)
	}
	server := monitor.Prometheus{URL: strings.TrimSpace(given.URL), Token: strings.TrimSpace(string(secret.Data["token"])), Authority: string(secret.Data["ca.crt"])}
	o.Prometheus = ObservedPrometheus{server, cmp.Or(given.NamespaceLabel, "namespace")}
	return client.IgnoreNotFound(err) // The queries then say that the server refuses them.
}

func (r *Runner) owner() Owner { return Owner{r.engine.Kind, r.scope.Owner, r.resource.GetUID()} }

func (r *Runner) historyOf(workload string) []Stored {
	return slices.DeleteFunc(slices.Clone(r.history), func(s Stored) bool { return s.Record.Workload != workload })
}

// builtInKinds are served by every cluster. The cache must not be asked for another before its CRD is known.
var builtInKinds = sets.New(
	reflect.TypeFor[*appsv1.Deployment](), reflect.TypeFor[*corev1.Service](), reflect.TypeFor[*autoscalingv2.HorizontalPodAutoscaler](),
)

func (r *Runner) observeActivator(ctx context.Context, service string) (o ObservedActivator, _ error) {
	key, cache := client.ObjectKey{Namespace: r.scope.Owner.Namespace, Name: service}, r.scope.Cache
	var errs [3]error
	o.Namespace = r.scope.Settings.Namespace()
	o.Replicas, errs[0] = activation.ReplicaSlices(ctx, cache, o.Namespace, activation.RoleReplicas)
	o.Entries, errs[1] = activation.Slices(ctx, cache, key, activation.RoleEntry)
	o.Direct, errs[2] = activation.Slices(ctx, cache, key, activation.RoleFront)
	return o, errors.Join(errs[:]...)
}

// Pods returns the cached pods of a resource. Do not change them.
func Pods(ctx context.Context, cache client.Reader, owner client.ObjectKey) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := cache.List(ctx, &list, client.InNamespace(owner.Namespace), client.MatchingFields{podIndex: owner.Name}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Selected returns the pods that a selector picks.
func Selected(pods []corev1.Pod, selector labels.Selector) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
}

func podsOf(r *revision.Revision, pods []corev1.Pod) []corev1.Pod {
	ids := r.IDs()
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !slices.Contains(ids, pod.Labels[modelpod.TemplateLabel]) })
}
