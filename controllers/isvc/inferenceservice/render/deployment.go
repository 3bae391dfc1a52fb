package render

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/revision"
)

const (
	// AppLabel selects a component's pods in Standard mode.
	AppLabel = "app"

	defaultPort = modelpod.DefaultPort
)

// App returns the value of AppLabel on the component's pods.
func (c *Component) App() string { return names.Label("isvc."+c.WorkloadName(), "") }

// IsPodOf reports whether a pod belongs to a part in Standard mode, whichever slot it is in.
func IsPodOf(pod *corev1.Pod, part manifest.Part) bool {
	c := &Component{Meta: metav1.ObjectMeta{Name: part.ChildName()}}
	return pod.Labels[AppLabel] == c.App() || pod.Labels[AppLabel] == c.in(1).App()
}

func (c *Component) selector() map[string]string { return map[string]string{AppLabel: c.App()} }

// standardMeta returns a new copy of the metadata of the component's Standard children.
func (c *Component) standardMeta() metav1.ObjectMeta {
	meta := *c.Meta.DeepCopy()
	meta.Labels[AppLabel] = c.App()
	return meta
}

// metaOf is standardMeta for a child that belongs to one template.
func (c *Component) metaOf(template *corev1.PodTemplateSpec) metav1.ObjectMeta {
	meta := c.standardMeta()
	if generation, multiNode := template.Labels[revision.NumberLabel]; multiNode {
		meta.Labels[revision.NumberLabel] = generation
	}
	return meta
}

// standardTemplates returns the component's pod template, and that of its workers if it has any.
func (c *Component) standardTemplates() []corev1.PodTemplateSpec {
	template := c.standardTemplate(c.Template, c.App())
	c.Sidecar().Inject(&template, c.Meta.Namespace, c.SidecarAccess, c.Resolved.Settings)
	if c.ScalesOnQueue() {
		template.Spec.TerminationGracePeriodSeconds = cmp.Or(template.Spec.TerminationGracePeriodSeconds, new(int64(engine.StreamGrace)))
	}
	if !c.IsStandalone() { // A router serves until its requests have ceased.
		podspec.DelayStop(&template.Spec, c.BaseTemplate.Spec.Containers)
	}
	if c.Worker == nil {
		return []corev1.PodTemplateSpec{template}
	}
	return c.withWorkers(template)
}

func (c *Component) standardTemplate(template corev1.PodTemplateSpec, app string) corev1.PodTemplateSpec {
	template = *template.DeepCopy()
	template.Namespace = c.Meta.Namespace
	template.Labels[AppLabel] = app
	for i := range template.Spec.Containers {
		container := &template.Spec.Containers[i]
		container.ImagePullPolicy = cmp.Or(container.ImagePullPolicy, corev1.PullIfNotPresent)
		completeProbes(container, slices.Contains(c.Files().Targets, container.Name))
	}
	modelpod.Decorate(&template, c.Resolved.Settings)
	return template
}

// completeProbes gives a server a readiness probe, and gives a port to any probe that lacks one,
// as manifests written for Knative do.
func completeProbes(c *corev1.Container, isServer bool) {
	if c.ReadinessProbe == nil && isServer {
		c.ReadinessProbe = &corev1.Probe{TimeoutSeconds: 1, PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3}
	}
	port := intstr.FromInt32(defaultPort)
	if len(c.Ports) > 0 {
		port = intstr.FromInt32(c.Ports[0].ContainerPort)
	}
	for _, probe := range []*corev1.Probe{c.ReadinessProbe, c.LivenessProbe, c.StartupProbe} {
		switch {
		case probe == nil:
		case probe.ProbeHandler == corev1.ProbeHandler{}:
			probe.TCPSocket = &corev1.TCPSocketAction{Port: port}
		case probe.HTTPGet != nil:
			probe.HTTPGet.Port = cmp.Or(probe.HTTPGet.Port, port)
		case probe.TCPSocket != nil:
			probe.TCPSocket.Port = cmp.Or(probe.TCPSocket.Port, port)
		}
	}
}

// deployment leaves the count to someone else if replicas is nil.
func (c *Component) deployment(template corev1.PodTemplateSpec, replicas *int32) *appsv1.Deployment {
	d := &appsv1.Deployment{
		ObjectMeta: c.metaOf(&template),
		Spec:       appsv1.DeploymentSpec{Replicas: replicas, Selector: &metav1.LabelSelector{MatchLabels: c.selector()}, Template: template, Strategy: c.strategy()},
	}
	d.Name = c.WorkloadName()
	return d
}

// rollout returns the Argo Rollout that stands in for the component's Deployment.
func (c *Component) rollout(template corev1.PodTemplateSpec, replicas *int32) (*thirdparty.Rollout, error) {
	d := c.deployment(template, replicas)
	r := &thirdparty.Rollout{ObjectMeta: d.ObjectMeta, Spec: thirdparty.RolloutSpec{Replicas: replicas, Selector: d.Spec.Selector, Template: d.Spec.Template}}
	r.Spec.Template.Namespace, r.Spec.Template.Name = "", "" // a Rollout's schema lacks them
	// Argo has no Recreate; these limits also take the old pods away first.
	recreate := appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromString("100%"))}
	r.Spec.Strategy.Canary.RollingUpdateDeployment = ptr.Deref(d.Spec.Strategy.RollingUpdate, recreate)
	var err error
	if r.Spec.Strategy.Canary.Steps, err = c.RolloutSteps(); err != nil {
		return nil, failure.Stall(ReasonInvalidSpec, "the annotation %s %v", v1beta1.RolloutStepsAnnotation, err)
	}
	return r, nil
}

// strategy spells out every field, even the API server's defaults. A field that was only defaulted
// would outlive a change to Recreate, and make the Deployment invalid.
func (c *Component) strategy() appsv1.DeploymentStrategy {
	if c.CutOver {
		return appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	given := ptr.Deref(c.DeploymentStrategy, appsv1.DeploymentStrategy{})
	if cmp.Or(given.Type, appsv1.RollingUpdateDeploymentStrategyType) != appsv1.RollingUpdateDeploymentStrategyType {
		return given
	}
	surge, unavailable := c.Resolved.Settings.Deploy.RollingUpdate()
	if limits := given.RollingUpdate; limits != nil {
		// A count in quotes is still a count.
		surge = intstr.Parse(cmp.Or(limits.MaxSurge, &surge).String())
		unavailable = intstr.Parse(cmp.Or(limits.MaxUnavailable, &unavailable).String())
	}
	return appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &surge, MaxUnavailable: &unavailable},
	}
}
