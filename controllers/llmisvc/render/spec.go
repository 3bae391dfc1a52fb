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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// EngineSpec translates the workload into the workload engine's terms.
func (w *Workload) EngineSpec() *engine.Spec {
	name, _ := w.Names()
	spec := &engine.Spec{
		Name: name, Title: w.Title(), Slots: []engine.Slot{w.slot(0)}, Renderer: renderer{w}, Scaling: w.scaling(),
		Downloaders: w.Downloaders(), Elects: w.Elects(), Remedy: w.remedy(),
	}
	p := w.Resolved
	if w.role == tokenizer {
		spec.Service = w.Name
		return spec
	}
	spec.Slots, spec.Canary = append(spec.Slots, w.slot(1)), w.canary()
	if w.IsEngine() {
		serving, _ := labels.NewRequirement(servingLabel, selection.Exists, nil) // This is a valid key.
		spec.Server = engine.Server{Port: serverPort, Pods: labels.NewSelector().Add(*serving), TLS: p.tls(), Metrics: p.metrics()}
	}
	if w == p.Engines[0] {
		spec.Service, spec.Scaling.Activator = p.ServiceName(), new(rules.ActivatorRequest(p.Spec, p.Service.Annotations, p.TLS))
		spec.Offer, spec.Picker = p.offer(), p.picker
		spec.KeepsOffer = p.TLS && p.AuthorityPEM == "" // The certificate could not be read.
	}
	return spec
}

func (w *Workload) slot(index int) engine.Slot {
	suffix := ""
	if index == 1 {
		suffix = alternateSuffix
	}
	deployment, group := w.names(suffix)
	slot := engine.Slot{Workload: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: deployment}}, Pods: w.selector(suffix)}
	if group != "" {
		slot.Replaces = &lwsv1.LeaderWorkerSet{ObjectMeta: metav1.ObjectMeta{Name: group}}
	}
	if w.IsGroup() {
		slot.Workload, slot.Replaces = slot.Replaces, slot.Workload
	}
	return slot
}

func (w *Workload) canary() engine.Canary {
	res := w.Resolved
	svc, router := res.Service, ptr.Deref(res.Spec.Router, v1alpha2.RouterSpec{})
	public := !serving.IsClusterLocal(svc.Labels)
	return engine.Canary{
		Possible: rules.CanaryObstacle(res.Spec) == "", Percent: res.Spec.CanaryTrafficPercent, Rollout: ptr.Deref(res.Spec.Rollout, serving.RolloutSpec{}),
		Deadline: engine.Deadline(svc.Annotations[v1beta1.CanaryDeadlineAnnotation]), HasServed: svc.Status.IsTrue(v1alpha2.WorkloadsReady),
		Passive: w.role == scheduler, Entry: true, Public: public && router.Ingress != nil, Weighted: public && rules.HTTP(res.Spec).Spec != nil,
	}
}

// remedy tells the owner how to update a workload on a cluster that has no room for one more pod.
func (w *Workload) remedy() string {
	if !w.IsEngine() {
		return "stop the service with the annotation " + serving.StopAnnotation + " and resume it"
	}
	return "set spec" + strings.ReplaceAll(w.suffix(), "-", ".") + ".rolloutStrategy to {maxSurge: 0, maxUnavailable: 1}"
}

// Selector picks the workload's pods from the service's, in either shape and slot.
func (w *Workload) Selector() labels.Selector { return w.selector("", alternateSuffix) }

func (w *Workload) selector(slotSuffixes ...string) labels.Selector {
	var components []string
	for _, suffix := range slotSuffixes {
		for _, component := range w.components() {
			components = append(components, component+suffix)
		}
	}
	in, _ := labels.NewRequirement(ComponentLabel, selection.In, components) // These are valid values.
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
	case compose.ScalesOnQueue(w.Spec):
		s.By, s.Max, s.Target = engine.Queue, given.MaxReplicas, ptr.Deref(given.ScaleTarget, 0)
	case given.WVA == nil:
		s.By = engine.ActivatorOnly
	default:
		s.By = engine.HPA
	}
	return s
}

// renderer is a workload's engine.Renderer.
type renderer struct{ w *Workload }

func (r renderer) Desired(slot int) (*revision.Desired, error) { return r.w.desired(slot) }

func (r renderer) Workload(slot int, rev *revision.Revision, replicas *int32, live client.Object) (o engine.Objects, err error) {
	w, pods := r.w.In(slot), rev.Pods()
	if w.Account != nil {
		o.First = append(o.First, w.Account)
	}
	o.First = append(o.First, w.Grants(&pods[0])...)
	if w.role == scheduler { // Each slot's pool names its own.
		o.First = append(o.First, w.Resolved.PickerService(&pods[0]))
	}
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
func (r renderer) Service(slot int, rev *revision.Revision, live *corev1.Service, pods []corev1.Pod) *corev1.Service {
	p, role := r.w.Resolved.In(slot), rev.Main().Labels[RoleLabel]
	if r.w.role == tokenizer {
		return r.w.Resolved.In(0).tokenizerService()
	}
	inRole := engine.Selected(pods, labels.SelectorFromValidatedSet(labels.Set{RoleLabel: role}))
	onlyOthersServe := podhealth.Summarize(inRole).Ready == 0 && podhealth.Summarize(pods).Ready > 0
	if len(p.Engines) == 1 || (onlyOthersServe && live.Spec.Selector[RoleLabel] != role) {
		role = ""
	}
	service := p.WorkloadService(role, live)
	if slot == 1 {
		service.Spec.Selector[servingLabel] = servingValueOf(rev, live, pods)
	}
	return service
}

// servingValueOf returns that of the pods which answer. It changes within the second slot only when the service begins to share its pods.
func servingValueOf(rev *revision.Revision, live *corev1.Service, pods []corev1.Pod) string {
	isServed := func(value string) bool {
		return podhealth.Summarize(engine.Selected(pods, labels.SelectorFromValidatedSet(labels.Set{servingLabel: value}))).Ready > 0
	}
	if now, was := rev.Main().Labels[servingLabel], live.Spec.Selector[servingLabel]; isServed(now) || !isServed(was) {
		return now
	}
	return live.Spec.Selector[servingLabel]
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
