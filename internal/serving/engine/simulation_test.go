package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/serving/monitor"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/restore"
	"github.com/berth-serving/berth/internal/serving/revision"
)

const (
	name       = "m"
	deadline   = 10 * time.Minute
	crashWords = "the weights are corrupt"
	stampLabel = "helm.sh/chart"
)

var slotNames = []string{"m", "m-alt"}

// A behaviour is what the pods of one version of the spec do.
type behaviour string

const (
	serves  behaviour = "serves"
	crashes behaviour = "crashes"
	hangs   behaviour = "hangs"
)

// A resource is the owner's object. It is also the engine.Renderer of its one workload.
type resource struct {
	uid       types.UID
	version   int
	behaviour behaviour
	percent   *int64
	stopped   bool
	pinned    bool
	namespace string
	stamp     int
	noted     restore.Rollout
	rollout   serving.RolloutSpec
	// With maxReplicas, it scales on its queue.
	replicas, maxReplicas int32
	// approved and retried are its annotations.
	approved, retried string
	// hasServed is in its status, which a stop or a restore drops.
	hasServed bool

	// defaults, runtime and noRuntime stand for the rest of the cluster.
	defaults, runtime int
	noRuntime         bool
}

func (r resource) asked() int64 { return ptr.Deref(r.percent, 100) }

func (r resource) spec() *engine.Spec {
	spec := &engine.Spec{
		Owner: engine.Owner{Kind: "Model", ObjectKey: client.ObjectKey{Namespace: r.namespace, Name: name}, UID: r.uid},
		Name:  name, Title: "model", Service: name, Renderer: r, Stopped: r.stopped, Noted: r.noted,
		Scaling: engine.Scaling{By: engine.Fixed, Min: cmp.Or(r.replicas, 2)},
		Canary: engine.Canary{
			Possible: true, Percent: r.percent, Deadline: deadline, HasServed: r.hasServed, Entry: true, AllPods: labels.Set{"model": name},
			Rollout: r.rollout, Approved: r.approved, Retried: r.retried,
		},
	}
	if r.maxReplicas > 0 {
		spec.Scaling = engine.Scaling{By: engine.Queue, Max: r.maxReplicas}
	}
	for _, slot := range slotNames {
		spec.Slots = append(spec.Slots, engine.Slot{Workload: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: slot}}, Pods: labels.Set{"app": slot}.AsSelector()})
	}
	return spec
}

func (r resource) Desired(slot int) (*revision.Desired, error) {
	if r.noRuntime {
		return nil, nil
	}
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels.Set{
			"app": slotNames[slot], "model": name, "version": strconv.Itoa(r.version), "behaviour": string(r.behaviour), stampLabel: strconv.Itoa(r.stamp),
		}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "server", Image: fmt.Sprintf("server:%d.%d", r.runtime, r.defaults), Args: []string{r.namespace}}}},
	}
	return revision.New([]corev1.PodTemplateSpec{pod}, revision.Inputs{Owner: r.version, Runtime: r.runtime, Policy: revision.Policy{Pinned: r.pinned, Inert: revision.IsStamp}})
}

func (r resource) Workload(slot int, rev *revision.Revision, replicas *int32, _ client.Object) (engine.Objects, error) {
	return engine.Objects{Workload: &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: slotNames[slot]}, Spec: appsv1.DeploymentSpec{Replicas: replicas, Template: rev.Pods()[0]},
	}}, nil
}

func (resource) Service(slot int, _ *revision.Revision, _ *corev1.Service, _ []corev1.Pod) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{Selector: labels.Set{"app": slotNames[slot]}, Ports: []corev1.ServicePort{{Port: 80}}},
	}
}

func (resource) Autoscaler(int, autoscalingv2.CrossVersionObjectReference) ([]client.Object, error) {
	return nil, errors.New("the count is fixed")
}

func versionOf(meta metav1.ObjectMeta) int {
	version, _ := strconv.Atoi(meta.Labels["version"])
	return version
}

// A simulation is a cluster with one resource, in which Plan is the only code under test.
type simulation struct {
	t   require.TestingT
	now time.Time
	resource
	// objects are keyed by type and name.
	objects map[string]client.Object
	pods    []corev1.Pod
	serial  int
	// findings are the monitor's. It has some about traffic only if hasGateway.
	findings   monitor.Findings
	hasGateway bool

	// result and err are those of the last pass.
	result engine.Result
	err    error
	// beforeApply, if set, sees each Deployment that a pass writes, and the stored one or nil.
	beforeApply func(next, live *appsv1.Deployment)
}

// newSimulation starts with version 1, which serves.
func newSimulation(t require.TestingT) *simulation {
	s := &simulation{t: t, now: time.Unix(1e9, 0), objects: map[string]client.Object{}, resource: resource{uid: "first", namespace: "prod", version: 1, behaviour: serves}}
	s.settle()
	return s
}

func keyOf(obj client.Object) string { return fmt.Sprintf("%T %s", obj, obj.GetName()) }

func (s *simulation) keys() []string { return slices.Sorted(maps.Keys(s.objects)) }

func (s *simulation) newUID() types.UID {
	s.serial++
	return types.UID(strconv.Itoa(s.serial))
}

func (s *simulation) deployment(slot int) *appsv1.Deployment {
	d, _ := s.objects["*v1.Deployment "+slotNames[slot]].(*appsv1.Deployment)
	return d
}

func (s *simulation) service() *corev1.Service {
	service, _ := s.objects["*v1.Service "+name].(*corev1.Service)
	return service
}

func (s *simulation) observe() *engine.Observed {
	o := &engine.Observed{Pods: slices.Clone(s.pods), Slots: make([]engine.ObservedSlot, 2), Findings: s.findings, HasGateway: s.hasGateway}
	var records []appsv1.ControllerRevision
	for _, key := range s.keys() {
		switch obj := s.objects[key].DeepCopyObject().(type) {
		case *appsv1.Deployment:
			o.Slots[slices.Index(slotNames, obj.Name)].Workload = obj
		case *appsv1.ControllerRevision:
			records = append(records, *obj)
		case *corev1.Service:
			if obj.Name == name {
				o.Service = *obj
			}
		}
	}
	o.History = engine.Decode(records)
	return o
}

// pass is one whole reconcile.
func (s *simulation) pass() { s.passUntil(-1) }

// passUntil is a reconcile whose manager dies after the given number of steps, unless that is negative.
func (s *simulation) passUntil(crash int) {
	if s.result, s.err = engine.Plan(s.spec(), s.observe(), s.now); s.err != nil {
		reason, _ := failure.Describe(s.err)
		require.True(s.t, errors.Is(s.err, engine.ErrUnresolved) || reason == engine.ReasonWaitingForRevision, s.err)
		return
	}
	wanted := sets.New[string]()
	for i, step := range slices.Concat(s.result.Steps, s.result.Traffic.Steps) {
		if i == crash {
			return
		}
		switch step.Action {
		case engine.Apply, engine.Create:
			s.store(step.Object, step.Action == engine.Apply)
			wanted.Insert(keyOf(step.Object))
		case engine.Delete:
			delete(s.objects, keyOf(step.Object))
		case engine.Keep:
			wanted.Insert(fmt.Sprintf("%T", step.Object))
		case engine.HandOver:
			require.NotZero(s.t, s.maxReplicas, "a fixed count was handed over")
			s.objects[keyOf(step.Object)].(*appsv1.Deployment).Spec.Replicas = &step.Replicas
		}
	}
	if crash >= 0 {
		return
	}
	maps.DeleteFunc(s.objects, func(key string, obj client.Object) bool {
		_, isRecord := obj.(*appsv1.ControllerRevision)
		return !isRecord && !wanted.HasAny(key, fmt.Sprintf("%T", obj))
	})
	s.noted, s.hasServed = s.result.Noted, !s.stopped && (s.hasServed || s.result.Status.State.IsTrue())
}

func (s *simulation) store(obj client.Object, owned bool) {
	live := s.objects[keyOf(obj)]
	obj = obj.DeepCopyObject().(client.Object)
	if obj.SetUID(s.newUID()); live != nil {
		obj.SetUID(live.GetUID())
	}
	if owned {
		obj.SetOwnerReferences([]metav1.OwnerReference{{UID: s.uid, Controller: new(true)}})
	}
	if next, is := obj.(*appsv1.Deployment); is {
		was, _ := live.(*appsv1.Deployment)
		if s.beforeApply != nil {
			s.beforeApply(next, was)
		}
		if next.Generation = 1; was != nil {
			next.Spec.Replicas = cmp.Or(next.Spec.Replicas, was.Spec.Replicas)
			if next.Generation, next.Status = was.Generation, was.Status; !equality.Semantic.DeepEqual(was.Spec, next.Spec) {
				next.Generation++
			}
		}
	}
	s.objects[keyOf(obj)] = obj
}

// runPods stands for the Deployment controller and the kubelet. Old pods that serve stay until new ones do.
func (s *simulation) runPods() {
	before := s.pods
	s.pods = nil
	for slot, app := range slotNames {
		d := s.deployment(slot)
		if d == nil {
			continue
		}
		template, replicas := d.Spec.Template, *d.Spec.Replicas
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: replicas, UpdatedReplicas: replicas, AvailableReplicas: replicas}
		if template.Labels["behaviour"] != string(serves) {
			old := engine.Selected(before, labels.Set{"app": app, "behaviour": string(serves)}.AsSelector())
			s.pods, d.Status.AvailableReplicas = append(s.pods, old...), int32(len(old))
			d.Status.Replicas += d.Status.AvailableReplicas
		}
		for i := range replicas {
			s.pods = append(s.pods, newPod(fmt.Sprint(app, "-", versionOf(template.ObjectMeta), "-", i), template))
		}
	}
}

func newPod(name string, template corev1.PodTemplateSpec) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: template.Labels}}
	switch behaviour(template.Labels["behaviour"]) {
	case serves:
		pod.Status.PodIPs = []corev1.PodIP{{IP: "192.0.2.1"}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	case crashes:
		exit := &corev1.ContainerStateTerminated{ExitCode: 1, Message: crashWords}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "server", State: corev1.ContainerState{Terminated: exit}}}
	case hangs:
	}
	return pod
}

// settle lets everything happen that needs less than a canary's deadline.
func (s *simulation) settle() {
	for range 5 {
		s.pass()
		s.runPods()
		s.now = s.now.Add(6 * time.Second)
	}
	s.pass()
}

func (s *simulation) edit(b behaviour, percent *int64) {
	s.version, s.behaviour, s.percent = s.version+1, b, percent
}

// answering returns how many ready pods of each version the Service selects.
func (s *simulation) answering() map[int]int {
	counts := map[int]int{}
	if service := s.service(); service != nil {
		for _, pod := range engine.Selected(s.pods, labels.SelectorFromSet(service.Spec.Selector)) {
			if pod.Labels["behaviour"] == string(serves) {
				counts[versionOf(pod.ObjectMeta)]++
			}
		}
	}
	return counts
}

// A backup has the resource without its status, and the other objects without status or owners.
type backup struct {
	resource resource
	objects  []client.Object
}

func (s *simulation) backUp() backup {
	b := backup{resource: s.resource}
	b.resource.hasServed = false
	for _, key := range s.keys() {
		obj := s.objects[key].DeepCopyObject().(client.Object)
		if obj.SetOwnerReferences(nil); obj.GetGeneration() > 0 {
			obj.(*appsv1.Deployment).Status = appsv1.DeploymentStatus{}
		}
		b.objects = append(b.objects, obj)
	}
	return b
}

// restoreResource empties the cluster, and brings the resource back.
func (s *simulation) restoreResource(b backup) {
	defaults, noRuntime := s.defaults, s.noRuntime
	s.objects, s.pods, s.resource = map[string]client.Object{}, nil, b.resource
	s.uid, s.defaults, s.noRuntime = s.newUID(), defaults, noRuntime
	s.stamp++
}

// restoreObject skips one that exists, as backup tools do.
func (s *simulation) restoreObject(obj client.Object) {
	if s.objects[keyOf(obj)] == nil {
		obj = obj.DeepCopyObject().(client.Object)
		obj.SetUID(s.newUID())
		obj.SetNamespace(s.namespace)
		s.objects[keyOf(obj)] = obj
	}
}
