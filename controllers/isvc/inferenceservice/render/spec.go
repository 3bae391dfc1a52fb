package render

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// alternateSuffix ends the name of the workload in the second slot.
const alternateSuffix = "-alt"

// Spec translates the component into the workload engine's terms, for Standard mode.
func (c *Component) Spec() *engine.Spec {
	spec := c.commonSpec(standard{c})
	spec.Service, spec.Headless = c.Meta.Name, bool(c.Resolved.Settings.Service.Headless)
	spec.Slots, spec.Scaling = []engine.Slot{c.engineSlot()}, c.scaling()
	spec.Offer, spec.KeepsOffer = c.Offer, c.Resolved.Incomplete
	spec.Remedy = "set " + c.Path().String() + ".deploymentStrategy.type to Recreate"
	if !c.IsStandalone() {
		spec.Slots = append(spec.Slots, c.in(1).engineSlot())
		canary := &spec.Canary
		canary.Possible, canary.Deadline, canary.AllPods = c.CanaryObstacle() == "", engine.Deadline(c.Annotation(v1beta1.CanaryDeadlineAnnotation)), c.identity()
		canary.Rollout = ptr.Deref(c.Rollout, serving.RolloutSpec{})
		canary.Named, canary.Public = c.Named, c.Resolved.IsPublic()
		canary.Entry = c.Type != v1beta1.PredictorComponent || !c.Resolved.BehindTransformer
		canary.Weighted = canary.Public && bool(c.Resolved.Settings.Ingress.EnableGatewayAPI)
	}
	return spec
}

func (c *Component) commonSpec(renderer engine.Renderer) *engine.Spec {
	spec := &engine.Spec{
		Name: c.Meta.Name, Title: string(c.Type), Renderer: renderer, Frozen: c.Frozen,
		Canary:      engine.Canary{Percent: c.CanaryTrafficPercent, HasServed: c.Before.URL != ""},
		Downloaders: c.Files().Fetchers(),
	}
	if custom := c.Mounted.Container; custom != nil {
		spec.Downloaders = append(spec.Downloaders, custom.Spec.Container.Name)
	}
	return spec
}

// in returns a copy of the component that renders for a slot.
func (c *Component) in(slot int) *Component {
	other := *c
	other.slot = slot
	return &other
}

// WorkloadName is the name of the component's Deployment or Rollout.
func (c *Component) WorkloadName() string {
	if c.slot == 1 {
		return names.Label(c.Meta.Name, alternateSuffix)
	}
	return c.Meta.Name
}

func (c *Component) engineSlot() engine.Slot {
	named := metav1.ObjectMeta{Name: c.WorkloadName()}
	slot := engine.Slot{Workload: &appsv1.Deployment{ObjectMeta: named}, Pods: labels.SelectorFromValidatedSet(c.selector())}
	if c.IsStandalone() {
		return slot
	}
	if slot.Replaces = (&thirdparty.Rollout{ObjectMeta: named}); c.UsesRollout() {
		slot.Workload, slot.Replaces = slot.Replaces, slot.Workload
	}
	slot.WorkerPods = labels.SelectorFromValidatedSet(labels.Set{AppLabel: c.workerApp()})
	if c.Type == v1beta1.PredictorComponent && c.Resolved.Service.Spec.Predictor.WorkerSpec != nil {
		slot.Workers = &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: c.workerName()}}
	}
	return slot
}

var scalers = map[v1beta1.AutoscalerClass]engine.Scaler{
	v1beta1.AutoscalerHPA: engine.HPA, v1beta1.AutoscalerKEDA: engine.KEDA, v1beta1.AutoscalerNone: engine.Fixed,
}

func (c *Component) scaling() engine.Scaling {
	s := engine.Scaling{By: scalers[c.Class()], Min: ptr.Deref(c.MinReplicas, 1), Max: c.MaxReplicas, Floor: c.Floor, HPAName: c.Meta.Name}
	if c.ScalesOnQueue() {
		s.By, s.Target = engine.Queue, ptr.Deref(c.ScaleTarget, 0)
	}
	if !c.IsStandalone() {
		s.ScaledObjectName, s.Activator = c.Meta.Name, new(c.ActivatorRequest(false))
	}
	return s
}

// standard is the engine.Renderer of a component in Standard mode.
type standard struct{ c *Component }

func (s standard) Desired(slot int) (*revision.Desired, error) {
	if s.c.Resolved.Incomplete {
		return nil, nil
	}
	return s.c.desired(s.c.in(slot).standardTemplates()...)
}

func (s standard) Workload(slot int, r *revision.Revision, replicas *int32, _ client.Object) (o engine.Objects, err error) {
	c, pods := s.c.in(slot), r.Pods()
	if c.HasCollectors && len(c.CollectedMetrics()) > 0 {
		o.First = append(o.First, c.Collector(&pods[0])) // It is injected only into pods that start after it exists.
	}
	if len(pods) > 1 {
		if err := c.addWorkers(&o, r, &pods[0], &pods[1]); err != nil {
			return o, err
		}
	}
	if o.Workload = c.deployment(pods[0], replicas); c.UsesRollout() {
		o.Workload, err = c.rollout(pods[0], replicas)
	}
	return o, err
}

func (s standard) Service(slot int, r *revision.Revision, _ *corev1.Service, _ []corev1.Pod) *corev1.Service {
	pods := r.Pods()
	if len(pods) > 1 {
		number(r, &pods[0])
	}
	return s.c.in(slot).service(&pods[0])
}

func (s standard) Autoscaler(slot int, target autoscalingv2.CrossVersionObjectReference) ([]client.Object, error) {
	if c := s.c.in(slot); c.Class() == v1beta1.AutoscalerKEDA {
		return []client.Object{c.ScaledObject(target)}, c.NoAutoscaler
	}
	return []client.Object{s.c.in(slot).HPA(target)}, nil
}

// WorkloadsNamed returns the objects that may run the pods of a predictor of the given name, each with only its type and name.
func WorkloadsNamed(name string) (all []client.Object) {
	for _, workload := range []string{name, names.Label(name, alternateSuffix), names.Label(name, "-worker")} {
		meta := metav1.ObjectMeta{Name: workload}
		all = append(all, &appsv1.Deployment{ObjectMeta: meta}, &thirdparty.Rollout{ObjectMeta: meta}, &thirdparty.KnativeService{ObjectMeta: meta})
	}
	return all
}
