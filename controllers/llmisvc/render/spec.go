package render

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// EngineSpec translates the workload into the workload engine's terms.
func (w *Workload) EngineSpec() *engine.Spec {
	deployment, group := w.Names()
	slot := engine.Slot{Workload: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: deployment}}, Pods: w.Selector()}
	if group != "" {
		slot.Replaces = &lwsv1.LeaderWorkerSet{ObjectMeta: metav1.ObjectMeta{Name: group}}
	}
	if w.IsGroup() {
		slot.Workload, slot.Replaces = slot.Replaces, slot.Workload
	}
	spec := &engine.Spec{
		Name: deployment, Title: w.Title(), Slots: []engine.Slot{slot}, Renderer: renderer{w}, Scaling: w.scaling(),
		Downloaders: w.Downloaders(), Elects: w.Elects(), Remedy: w.remedy(),
	}
	switch p := w.Resolved; w.role {
	case scheduler:
		spec.Service = p.PickerName()
	case tokenizer:
		spec.Service = w.Name
	case both, decode:
		spec.Service, spec.Scaling.Activator = p.ServiceName(), new(rules.ActivatorRequest(p.Spec, p.Service.Annotations, p.TLS))
		spec.Offer, spec.KeepsOffer = p.offer(), p.TLS && p.AuthorityPEM == "" // The certificate could not be read.
	}
	return spec
}

// remedy tells the owner how to update a workload on a cluster that has no room for one more pod.
func (w *Workload) remedy() string {
	if !w.IsEngine() {
		return "stop the service with the annotation " + serving.StopAnnotation + " and resume it"
	}
	return "set spec" + strings.ReplaceAll(w.suffix(), "-", ".") + ".rolloutStrategy to {maxSurge: 0, maxUnavailable: 1}"
}

// Selector picks the workload's pods from the service's, in either shape.
func (w *Workload) Selector() labels.Selector {
	in, _ := labels.NewRequirement(ComponentLabel, selection.In, w.components()) // These are valid values.
	return labels.NewSelector().Add(*in)
}

func (w *Workload) scaling() engine.Scaling {
	s := engine.Scaling{Min: w.AwakeReplicas()}
	if w.IsEngine() {
		s.HPAName, s.ScaledObjectName = w.ScalerName("hpa"), w.ScalerName("keda")
	}
	switch given := w.Spec.Scaling; {
	case w.Spec.Replicas != nil:
		s.By, s.Min = engine.Fixed, *w.Spec.Replicas
	case given == nil:
	case w.UsesKEDA():
		s.By = engine.KEDA
	case given.WVA == nil:
		s.By = engine.ActivatorOnly
	default:
		s.By = engine.HPA
	}
	return s
}

// renderer is a workload's engine.Renderer.
type renderer struct{ w *Workload }

func (r renderer) Desired(int) (*revision.Desired, error) { return r.w.desired() }

func (r renderer) Workload(_ int, rev *revision.Revision, replicas *int32, live client.Object) (o engine.Objects, err error) {
	w, pods := r.w, rev.Pods()
	if w.Account != nil {
		o.First = append(o.First, w.Account)
	}
	o.First = append(o.First, w.Grants(&pods[0])...)
	if w.IsGroup() {
		group, _ := live.(*lwsv1.LeaderWorkerSet)
		o.Workload, err = w.leaderWorkerSet(pods, replicas, group)
	} else {
		deployment, _ := live.(*appsv1.Deployment)
		o.Workload = w.deployment(pods[0], replicas, deployment)
	}
	return o, err
}

// Service keeps prefill pods out of the workload Service, as soon as other pods can take all requests.
func (r renderer) Service(_ int, rev *revision.Revision, live *corev1.Service, pods []corev1.Pod) *corev1.Service {
	p, role := r.w.Resolved, rev.Main().Labels[RoleLabel]
	switch r.w.role {
	case scheduler:
		return p.PickerService(rev.Main())
	case tokenizer:
		return p.tokenizerService()
	}
	inRole := engine.Selected(pods, labels.SelectorFromValidatedSet(labels.Set{RoleLabel: role}))
	onlyOthersServe := podhealth.Summarize(inRole).Ready == 0 && podhealth.Summarize(pods).Ready > 0
	if len(p.Engines) == 1 || (onlyOthersServe && live.Spec.Selector[RoleLabel] != role) {
		role = ""
	}
	return p.WorkloadService(role, live)
}

func (r renderer) Autoscaler(_ int, target autoscalingv2.CrossVersionObjectReference) (all []client.Object, _ error) {
	w := r.w
	if w.Variants {
		all = append(all, w.variantAutoscaling(target))
	}
	if !w.UsesKEDA() {
		return append(all, w.hpa(target)), nil
	}
	scaled, err := w.scaledObject(target)
	return append(all, scaled), cmp.Or(w.NoAutoscaler, err)
}
