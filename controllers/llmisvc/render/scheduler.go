package render

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"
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

func (res *Resolved) scheduler(s *v1alpha2.SchedulerSpec) *Workload {
	replicas := ptr.Deref(s.Replicas, 1) // never left to others: more than one must hold an election
	w := &Workload{Resolved: res, role: scheduler, Condition: v1alpha2.SchedulerWorkloadReady, Spec: &v1alpha2.WorkloadSpec{Replicas: &replicas}}
	if w.Name, _ = w.Names(); s.Template == nil {
		return w
	}
	pod := &w.add(s.Template, schedulerComponent, merged(s.Labels, res.labels("")), s.Annotations).Template
	inheritDownloadEnv(&pod.Spec, res.Spec.Template)
	if podspec.Container(pod.Spec.Containers, mainContainer) != nil {
		w.fault = w.completePicker(pod, s)
	}

	identity := Identity{Name: res.name("-epp-sa"), Source: namedAccount(res.Spec.Template), component: schedulerComponent}
	if named := namedAccount(s.Template); named != "" && named != identity.Name {
		identity = Identity{Name: named, Source: named}
	}
	w.identify(identity)
	return w
}

// completePicker gives the picker its config, and the flags that follow from the rest of the service.
func (w *Workload) completePicker(pod *corev1.PodTemplateSpec, s *v1alpha2.SchedulerSpec) error {
	res := w.Resolved
	addFlag := func(wanted bool, name, value string) {
		if c := podspec.Container(pod.Spec.Containers, mainContainer); wanted && !picker.HasFlag(c, name) {
			c.Args = append(c.Args, "--"+name+value)
		}
	}
	addFlag(w.Elects(), electionFlag, "")
	addFlag(res.AlphaPools && !res.Pools, "pool-group", "="+thirdparty.AlphaPoolGroup)
	opts := picker.Options{
		Text: res.PickerConfig, Prefill: res.Spec.Prefill != nil, Adapters: len(res.adapters()) > 0 || res.LoadsLive, TokenizerURL: res.tokenizerURL(), Model: *res.Spec.Model.Name,
	}
	if s.Config != nil && s.Config.Inline != nil {
		opts.Text = string(s.Config.Inline.Raw)
	}
	err := picker.Configure(pod, mainContainer, opts)
	addFlag(res.Spec.Tracing != nil, "tracing", "=true")
	w.trace(podspec.Container(pod.Spec.Containers, mainContainer))
	return err
}

// NeedsV1Pool reports whether a scheduler's picker is too new to read the older InferencePool.
func NeedsV1Pool(pod *corev1.PodTemplateSpec) bool {
	v := picker.ImageVersion(ptr.Deref(podspec.Container(pod.Spec.Containers, mainContainer), corev1.Container{}).Image)
	return v != nil && v.AtLeast(version.MajorMinor(0, 9))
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
	if pool := compose.Scheduler(res.Spec).Pool; pool != nil && pool.Spec != nil {
		spec = *pool.Spec.DeepCopy()
	}
	if len(spec.Selector.MatchLabels) == 0 {
		spec.Selector.MatchLabels = res.servingPods()
	} else if spec.Selector.MatchLabels[servingLabel] == "workload" {
		spec.Selector.MatchLabels[servingLabel] = res.servingValue()
	}
	if spec.AppProtocol == "http" {
		spec.AppProtocol = "" // That is the default, and older CRDs lack the field.
	}
	ref := &spec.EndpointPickerRef
	if ref.Name = gatewayv1.ObjectName(res.inSlot(cmp.Or(string(ref.Name), res.name("-epp-service")))); cmp.Or(ref.Kind, "Service") == "Service" {
		ref.Port = cmp.Or(ref.Port, &v1alpha2.Port{Number: pickerPort})
	}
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
	s := &corev1.Service{ObjectMeta: res.meta(res.PickerName(), schedulerComponent), Spec: corev1.ServiceSpec{Selector: res.labels(res.inSlot(schedulerComponent))}}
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

// DestinationRule has an Istio Gateway speak TLS to the picker, or is nil for one that does not serve TLS.
// The certificate is not checked, since the picker may have made it itself.
func (res *Resolved) DestinationRule() *thirdparty.DestinationRule {
	c := podspec.Container(res.Scheduler.Pods[0].Template.Spec.Containers, mainContainer)
	if c == nil || slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool { return strings.TrimLeft(arg, "-") == "secure-serving=false" }) {
		return nil
	}
	return &thirdparty.DestinationRule{ObjectMeta: res.meta(res.inSlot(res.name("-epp-tls")), schedulerComponent), Spec: thirdparty.DestinationRuleSpec{
		Host:          res.Hosts(res.PickerName())[1],
		TrafficPolicy: thirdparty.IstioTrafficPolicy{TLS: thirdparty.IstioTLS{Mode: "SIMPLE", InsecureSkipVerify: true}},
	}}
}
