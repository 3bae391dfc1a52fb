package render

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// A role is what a workload does with a request. Those of engines are values of RoleLabel.
type role string

const (
	both      role = "both"
	decode    role = "decode"
	prefill   role = "prefill"
	scheduler role = "scheduler"
	tokenizer role = "tokenizer"
)

// maxGroupName is the longest name under which a LeaderWorkerSet gets pods: Kubernetes adds a
// group's number and a hash, and puts the result in a label.
const maxGroupName = 50

// A Workload is a Deployment or a LeaderWorkerSet, before it is known which templates run.
type Workload struct {
	Resolved *Resolved
	Name     string
	Spec     *v1alpha2.WorkloadSpec
	// Condition is the one that reports on it.
	Condition serving.ConditionType
	// Pods has one entry, or a leader and a worker.
	Pods []*Pod
	// Identity is its ServiceAccount.
	Identity Identity
	// Account must be set before the workload is rendered, if Berth makes it.
	Account *corev1.ServiceAccount
	// NoAutoscaler says which kind the cluster lacks for the workload's autoscaler.
	NoAutoscaler error
	// Variants is true if the cluster serves VariantAutoscaling, as it does up to version 0.8 of that autoscaler.
	Variants bool

	role role
	// fault says why the workload cannot be rendered, or is nil.
	fault error
}

// A Pod is one of a workload's templates.
type Pod struct {
	Template corev1.PodTemplateSpec
	// Mounted is what Mount did.
	Mounted modelmount.Result

	workload *Workload
	inputs   modelmount.Inputs
	// front is the port on which a sidecar for adapters takes the server's requests, or zero if the pod has none.
	front int32
}

// Title is what messages call the workload.
func (w *Workload) Title() string {
	return map[role]string{both: "model server", decode: "decode workload", prefill: "prefill workload", scheduler: "scheduler", tokenizer: "tokenizer"}[w.role]
}

// IsEngine reports whether the workload runs the model.
func (w *Workload) IsEngine() bool { return w.role != scheduler && w.role != tokenizer }

// IsGroup reports whether each replica has several pods.
func (w *Workload) IsGroup() bool { return w.Spec.Worker != nil }

// suffix tells the names and components of the prefill workload from the main one's.
func (w *Workload) suffix() string {
	if w.role == prefill {
		return "-prefill"
	}
	return ""
}

// components returns the values of ComponentLabel on the workload's pods, in either shape.
func (w *Workload) components() []string {
	switch w.role {
	case scheduler:
		return []string{PartOf + "-" + schedulerComponent}
	case tokenizer:
		return []string{PartOf + "-" + tokenizerComponent}
	}
	prefix := PartOf + "-workload"
	return []string{prefix + w.suffix(), prefix + "-leader" + w.suffix(), prefix + "-worker" + w.suffix()}
}

// Names returns the workload's name as a Deployment and as a LeaderWorkerSet, in the first slot.
func (w *Workload) Names() (deployment, group string) { return w.names("") }

func (w *Workload) names(slotSuffix string) (deployment, group string) {
	switch w.role {
	case scheduler:
		return w.Resolved.name("-kserve-router-scheduler" + slotSuffix), ""
	case tokenizer:
		return w.Resolved.name("-tokenizer"), ""
	}
	suffix := "-kserve-mn" + w.suffix() + slotSuffix
	if group = w.Resolved.name(suffix); len(group) > maxGroupName {
		group = names.Fit(w.Resolved.Service.Name, suffix, maxGroupName-2) // room for a thousand groups
	}
	return w.Resolved.name("-kserve" + w.suffix() + slotSuffix), group
}

func (res *Resolved) engine(r role) *Workload {
	w := &Workload{Resolved: res, Spec: &res.Spec.WorkloadSpec, role: r, Condition: v1alpha2.MainWorkloadReady}
	groupCondition := v1alpha2.WorkerWorkloadReady
	if r == prefill {
		w.Spec, w.Condition, groupCondition = res.Spec.Prefill, v1alpha2.PrefillWorkloadReady, v1alpha2.PrefillWorkerWorkloadReady
	}
	deployment, group := w.Names()
	if w.Name = deployment; w.IsGroup() {
		w.Name, w.Condition = group, groupCondition
		w.addEngine(w.Spec.Template, "workload-leader", true)
		w.addEngine(w.Spec.Worker, "workload-worker", w.Spec.Template == nil)
	} else {
		w.addEngine(w.Spec.Template, "workload", true)
	}
	w.identifyEngine()
	return w
}

func (w *Workload) addEngine(spec *corev1.PodSpec, component string, serves bool) {
	if spec == nil {
		return
	}
	inherited := w.inherited()
	if serves {
		inherited.Labels[servingLabel], inherited.Labels[RoleLabel] = "workload", string(w.role)
	}
	pod := w.add(spec, component+w.suffix(), merged(inherited.Labels, w.Spec.Labels), merged(inherited.Annotations, w.Spec.Annotations))
	if !serves {
		delete(pod.Template.Labels, servingLabel)
	}
	w.completeEngine(pod, serves)
	w.fault = cmp.Or(w.fault, w.Resolved.claimDevices(&pod.Template))
	podspec.DelayStop(&pod.Template.Spec, pod.Template.Spec.Containers)
}

func (w *Workload) add(spec *corev1.PodSpec, component string, podLabels, annotations map[string]string) *Pod {
	podLabels = w.Resolved.withOwn(podLabels, component)
	podLabels[ServiceLabel] = w.Resolved.Service.Name
	pod := &Pod{workload: w, Template: corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: merged(w.Resolved.storageAnnotations(), passedOn(annotations))},
		Spec:       *spec.DeepCopy(),
	}}
	pod.Template.Spec.EphemeralContainers = nil
	w.Pods = append(w.Pods, pod)
	return pod
}

// inherited returns the service's own labels and annotations that are meant for an engine.
func (w *Workload) inherited() (meta metav1.ObjectMeta) {
	if !w.IsEngine() {
		return meta
	}
	const kueue = "kueue.x-k8s.io"
	svc, prefixes := w.Resolved.Service, []string{kueue, "k8s.v1.cni.cncf.io", "prometheus.io"}
	if w.IsGroup() {
		prefixes = append(prefixes, "leaderworkerset.sigs.k8s.io")
	}
	return metav1.ObjectMeta{Labels: withPrefix(svc.Labels, kueue), Annotations: withPrefix(svc.Annotations, prefixes...)}
}

func (w *Workload) meta() metav1.ObjectMeta {
	last := w.Pods[len(w.Pods)-1].Template
	return metav1.ObjectMeta{Namespace: w.Resolved.Service.Namespace, Name: w.Name, Labels: withoutOurs(last.Labels), Annotations: w.inherited().Annotations}
}

// deployment keeps the selector of the stored Deployment, since that cannot change. Live may be nil.
func (w *Workload) deployment(template corev1.PodTemplateSpec, replicas *int32, live *appsv1.Deployment) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: w.meta(), Spec: appsv1.DeploymentSpec{Replicas: replicas, Template: template}}
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: withPrefix(w.Pods[0].Template.Labels, ServiceLabel, PartOfLabel, ComponentLabel)}
	if live != nil {
		d.Spec.Selector = live.Spec.Selector.DeepCopy()
	}
	d.Spec.Template.Labels = labels.Merge(template.Labels, d.Spec.Selector.MatchLabels)
	if w.role == scheduler {
		d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType // two pickers would each see half of the load
	}
	if s := w.Spec.RolloutStrategy; s != nil {
		d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxUnavailable: rules.Limit(s.MaxUnavailable), MaxSurge: rules.Limit(s.MaxSurge),
		}}
	}
	return d
}

// leaderWorkerSet refuses to change the size of the stored groups. Admission does too, but cannot see an edit to a config.
func (w *Workload) leaderWorkerSet(pods []corev1.PodTemplateSpec, replicas *int32, live *lwsv1.LeaderWorkerSet) (*lwsv1.LeaderWorkerSet, error) {
	size := rules.GroupSize(w.Spec)
	if live != nil && ptr.Deref(live.Spec.LeaderWorkerTemplate.Size, 1) != size {
		return nil, failure.Stall("GroupSizeChanged", "the %s has groups of %d pods, and its parallelism now asks for %d; undo that, or stop the service and resume it",
			w.Title(), ptr.Deref(live.Spec.LeaderWorkerTemplate.Size, 1), size)
	}
	group := lwsv1.LeaderWorkerTemplate{WorkerTemplate: pods[len(pods)-1], Size: &size, RestartPolicy: lwsv1.RecreateGroupOnPodRestart}
	if len(pods) > 1 {
		group.LeaderTemplate = &pods[0]
	}
	if w.role == prefill && cmp.Or(w.Spec.Parallelism, &v1alpha2.ParallelismSpec{}).Data != nil {
		group.SubGroupPolicy = &lwsv1.SubGroupPolicy{SubGroupSize: &size}
	}
	return &lwsv1.LeaderWorkerSet{ObjectMeta: w.meta(), Spec: lwsv1.LeaderWorkerSetSpec{
		Replicas: replicas, LeaderWorkerTemplate: group,
		RolloutStrategy: w.groupStrategy(), StartupPolicy: lwsv1.LeaderCreatedStartupPolicy,
	}}, nil
}

// groupStrategy fills in what the owner has left out as LeaderWorkerSet's webhook does, since its Go type cannot leave a field unset.
func (w *Workload) groupStrategy() lwsv1.RolloutStrategy {
	strategy := lwsv1.RolloutStrategy{Type: lwsv1.RollingUpdateStrategyType}
	if s := w.Spec.RolloutStrategy; s != nil {
		unavailable, surge := ptr.Deref(rules.Limit(s.MaxUnavailable), intstr.FromInt32(1)), intstr.FromInt32(0)
		if text := unavailable.String(); text == "0" || text == "0%" {
			surge = intstr.FromInt32(1) // With neither, no group could be replaced.
		}
		strategy.RollingUpdateConfiguration = &lwsv1.RollingUpdateConfiguration{MaxUnavailable: unavailable, MaxSurge: ptr.Deref(rules.Limit(s.MaxSurge), surge)}
	}
	return strategy
}

// Observed describes the workload for status.
func (w *Workload) Observed(ready int32) *v1alpha2.ObservedWorkload {
	if w.IsGroup() {
		return &v1alpha2.ObservedWorkload{APIGroup: lwsv1.GroupVersion.Group, Kind: "LeaderWorkerSet", Name: w.Name, ReadyReplicas: &ready}
	}
	return &v1alpha2.ObservedWorkload{APIGroup: appsv1.GroupName, Kind: "Deployment", Name: w.Name, ReadyReplicas: &ready}
}
