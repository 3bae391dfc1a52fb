package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/picker"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	schedulerComponent = "router-scheduler"
	pickerPort         = 9002
	electionFlag       = "ha-enable-leader-election"
)

func (res *Resolved) scheduler() *Workload {
	s := compose.Scheduler(res.Spec)
	replicas := ptr.Deref(s.Replicas, 1) // never left to others: more than one must hold an election
	w := &Workload{Resolved: res, role: scheduler, Condition: v1alpha2.SchedulerWorkloadReady, Spec: &v1alpha2.WorkloadSpec{Replicas: &replicas}}
	if w.Name, _ = w.Names(); s.Template == nil {
		return w
	}
	pod := &w.add(s.Template, schedulerComponent, merged(s.Labels, res.labels("")), s.Annotations).Template
	inheritDownloadEnv(&pod.Spec, res.Spec.Template)
	if c := podspec.Container(pod.Spec.Containers, mainContainer); c != nil {
		if w.Elects() && !picker.HasFlag(c, electionFlag) {
			c.Args = append(c.Args, "--"+electionFlag)
		}
		if res.AlphaPools && !res.Pools && !picker.HasFlag(c, "pool-group") {
			c.Args = append(c.Args, poolGroupFlag+thirdparty.AlphaPoolGroup)
		}
		text := res.PickerConfig
		if s.Config != nil && s.Config.Inline != nil {
			text = string(s.Config.Inline.Raw)
		}
		picker.Configure(pod, c, text, res.Spec.Prefill != nil)
	}

	identity := Identity{Name: res.name("-epp-sa"), Source: namedAccount(res.Spec.Template), component: schedulerComponent}
	if named := namedAccount(s.Template); named != "" && named != identity.Name {
		identity = Identity{Name: named, Source: named}
	}
	w.identify(identity)
	return w
}

// inheritDownloadEnv has the tokenizer's files come from where the model does, such as a mirror.
func inheritDownloadEnv(pod, engine *corev1.PodSpec) {
	if c := downloadEnv(engine); c != nil && podspec.Container(pod.InitContainers, c.Name) == nil {
		pod.InitContainers = append(pod.InitContainers, *c)
	}
}

// downloadEnv returns a copy of the engine's initializer with only its variables, or nil if it has no initializer.
func downloadEnv(engine *corev1.PodSpec) *corev1.Container {
	c := podspec.Container(ptr.Deref(engine, corev1.PodSpec{}).InitContainers, modelmount.InitializerName).DeepCopy()
	if c == nil {
		return nil
	}
	return &corev1.Container{Name: c.Name, Env: c.Env, EnvFrom: c.EnvFrom}
}

// Elects reports whether the workload's replicas choose a leader, which alone is ready.
func (w *Workload) Elects() bool { return w.role == scheduler && ptr.Deref(w.Spec.Replicas, 1) > 1 }

func (res *Resolved) poolSpec() v1alpha2.InferencePool {
	spec := v1alpha2.InferencePool{TargetPorts: []v1alpha2.Port{{Number: serverPort}}}
	spec.EndpointPickerRef.Port = &v1alpha2.Port{Number: pickerPort}
	if pool := compose.Scheduler(res.Spec).Pool; pool != nil && pool.Spec != nil {
		spec = *pool.Spec.DeepCopy()
	}
	if len(spec.Selector.MatchLabels) == 0 {
		spec.Selector.MatchLabels = res.servingPods()
	}
	spec.EndpointPickerRef.Name = cmp.Or(spec.EndpointPickerRef.Name, gatewayv1.ObjectName(res.name("-epp-service")))
	return spec
}

// Pool returns the service's InferencePool.
func (res *Resolved) Pool() *inferencev1.InferencePool {
	return &inferencev1.InferencePool{ObjectMeta: res.meta(res.PoolName(), schedulerComponent), Spec: asUpstream[inferencev1.InferencePoolSpec](res.poolSpec())}
}

// AlphaPool returns the same pool in the older API group, which knows one port only.
func (res *Resolved) AlphaPool() *thirdparty.AlphaInferencePool {
	spec := res.poolSpec()
	alpha := v1alpha1.InferencePool{Selector: spec.Selector.MatchLabels, ExtensionRef: v1alpha1.ExtensionRef{PickerReference: spec.EndpointPickerRef.PickerReference}}
	if len(spec.TargetPorts) > 0 {
		alpha.TargetPortNumber = spec.TargetPorts[0].Number
	}
	if port := spec.EndpointPickerRef.Port; port != nil {
		alpha.ExtensionRef.PortNumber = &port.Number
	}
	return &thirdparty.AlphaInferencePool{ObjectMeta: res.meta(res.PoolName(), schedulerComponent), Spec: alpha}
}

// PickerService returns the Service of the scheduler, whose pods run the given template.
func (res *Resolved) PickerService(template *corev1.PodTemplateSpec) *corev1.Service {
	s := &corev1.Service{ObjectMeta: res.meta(res.PickerName(), schedulerComponent), Spec: corev1.ServiceSpec{Selector: res.labels(schedulerComponent)}}
	for _, name := range []string{"grpc", "grpc-health", "metrics", "zmq"} {
		for _, c := range template.Spec.Containers {
			if i := slices.IndexFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.Name == name }); i >= 0 {
				s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{
					Name: name, Port: c.Ports[i].ContainerPort, Protocol: cmp.Or(c.Ports[i].Protocol, corev1.ProtocolTCP), TargetPort: intstr.FromString(name),
				})
				break
			}
		}
	}
	return s
}

// PickerName returns the name of the scheduler's Service.
func (res *Resolved) PickerName() string { return string(res.poolSpec().EndpointPickerRef.Name) }
