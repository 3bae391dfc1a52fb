// Package render turns an InferenceService, its runtime and the settings into Kubernetes objects.
// Every function in it is pure, so it needs no cluster.
package render

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// ReasonInvalidSpec is the reason of the error for a spec that yields no valid pod.
const ReasonInvalidSpec = "InvalidSpec"

// Resolved is a service with all that it depends on, divided into components, whatever the mode.
type Resolved struct {
	Service  *v1beta1.InferenceService
	Settings *settings.Settings
	Mode     v1beta1.DeploymentMode
	// Components start with the predictor.
	Components []*Component
	// Incomplete is true if the components have no pod templates, since the service cannot be resolved.
	Incomplete bool
	// BehindTransformer is true if the predictor gets the service's requests from inside the cluster.
	BehindTransformer bool
	// Taken are those of PublicNames that belong to another service.
	Taken sets.Set[string]

	// labels are the service's, over those that its type of server adds.
	labels map[string]string
	// entry overrides the usual one.
	entry *Component
}

// A Component is the predictor, the transformer or the explainer.
type Component struct {
	manifest.Part
	Resolved *Resolved
	// Meta is the name, labels and annotations of the component's children.
	Meta metav1.ObjectMeta
	// BaseTemplate is the pod without the model's files, and Template is the pod after Mount.
	BaseTemplate, Template corev1.PodTemplateSpec
	// Worker is the template of the further pods of a multi-node predictor, or nil.
	Worker *corev1.PodTemplateSpec
	// Mounted is what Mount did.
	Mounted modelmount.Result
	// SidecarAccess must be set before a revision is rendered, if the sidecar uses storage.
	SidecarAccess modelpod.SidecarAccess
	// Ports, if set, replace those that the Service would take from the pod.
	Ports []corev1.ServicePort

	// HasCollectors is true if the cluster serves OpenTelemetryCollectors, and NoAutoscaler says which kind it lacks for the component's autoscaler.
	HasCollectors bool
	NoAutoscaler  error
	// Before is what the stored status says of the component. It is empty for a predictor that does not take the service's requests.
	Before v1beta1.ComponentStatus
	// Named are the canaries that get a share of a predictor's requests, and Floor is as in engine.Scaling.
	Named []engine.Named
	Floor int32
	// Facts are stored with the component's revision. Frozen is as in engine.Spec.
	Facts  map[string]string
	Frozen bool

	// Offer is set on the component that takes the requests for a language model.
	Offer *offer.Offer

	// Traffic is set once the component has run, for its routes.
	Traffic engine.Traffic

	// CutOver has the old pods lose their requests at once, although no new one serves yet.
	CutOver bool

	// slot is the one that this copy of the component renders for.
	slot int
	// ownerLabel is set on a standalone component.
	ownerLabel string
	runtime    servingruntime.Runtime
	inputs     modelmount.Inputs
	// cleared are the owner's zeros that have overridden a value of the runtime.
	cleared serving.Zeros
	// budget is for all of the component's placeholders. Only a predictor has any.
	budget placeholder.Budget
}

// A ComponentError is a failure that concerns one component.
type ComponentError struct {
	Type v1beta1.ComponentType
	Err  error
}

func (e *ComponentError) Error() string { return e.Err.Error() }
func (e *ComponentError) Unwrap() error { return e.Err }

// New resolves a normalized service. The runtime is needed only if the predictor has a model
// that ModelMesh does not run.
func New(svc *v1beta1.InferenceService, runtime servingruntime.Runtime, cfg *settings.Settings) (*Resolved, error) {
	resolved := Incomplete(svc, runtime, cfg)
	resolved.Incomplete = false
	for _, c := range resolved.Components {
		if c.IsExternal() {
			continue
		}
		if err := c.build(); err != nil {
			return nil, &ComponentError{c.Type, err}
		}
	}
	return resolved, nil
}

// Incomplete is New without the pod templates. That is enough to keep the revisions running that
// the service has, and needs no runtime.
func Incomplete(svc *v1beta1.InferenceService, runtime servingruntime.Runtime, cfg *settings.Settings) *Resolved {
	resolved := &Resolved{Service: svc, Settings: cfg, Mode: manifest.Mode(svc, cfg), Incomplete: true, labels: svc.Labels}
	resolved.BehindTransformer = svc.Spec.Transformer != nil
	if model := svc.Spec.Predictor.Model; runtime.Spec != nil {
		resolved.labels = merged(serverLabels(runtime, model), svc.Labels)
	}
	for _, part := range manifest.Parts(svc) {
		c := &Component{Part: part, Resolved: resolved, Before: svc.Status.Components[part.Type]}
		if part.Type == v1beta1.PredictorComponent && part.Inline != nil {
			c.runtime = runtime
		}
		c.Meta = c.metadata()
		resolved.Components = append(resolved.Components, c)
	}
	return resolved
}

// Component returns the component of the given type, or nil.
func (res *Resolved) Component(t v1beta1.ComponentType) *Component {
	for _, c := range res.Components {
		if c.Type == t {
			return c
		}
	}
	return nil
}

// Entry returns the component that receives the service's requests.
func (res *Resolved) Entry() *Component {
	return cmp.Or(res.entry, res.Component(v1beta1.TransformerComponent), res.Components[0])
}

// AwaitTransformer is called while the transformer does not serve. If it has only just been added
// to a service that answers, requests keep going to the predictor.
func (res *Resolved) AwaitTransformer() {
	status := res.Service.Status
	if res.Mode != v1beta1.ModelMesh && status.Address != nil && status.Components[v1beta1.TransformerComponent].URL == "" {
		res.entry = res.Components[0]
	}
}

// ServeWith has requests go to another predictor than the spec's, which is not ready for them.
func (res *Resolved) ServeWith(former *Component) {
	stand := *former
	stand.Resolved, stand.Facts, stand.Mounted = res, res.Components[0].Facts, res.Components[0].Mounted
	res.Components[0] = &stand
}

// ClusterHost returns the DNS name of a Service in the service's namespace.
func (res *Resolved) ClusterHost(name string) string {
	return fmt.Sprintf("%s.%s.svc.%s", name, res.Service.Namespace, res.Settings.Installation.ClusterDomain)
}

// IsExternal reports whether the component is ModelMesh's to run, and so has no template.
func (c *Component) IsExternal() bool {
	return c.Resolved.Mode == v1beta1.ModelMesh && c.Type == v1beta1.PredictorComponent
}

func (c *Component) build() (err error) {
	if c.Server() == nil {
		return failure.Stall(ReasonInvalidSpec, "%s has no server; give it containers", c.Path())
	}
	pod := *c.Pod.DeepCopy()
	switch {
	case c.Type == v1beta1.PredictorComponent && c.Inline != nil:
		pod, err = c.modelPod()
	case c.Inline != nil:
		pod.Containers = []corev1.Container{c.artContainer()}
	case c.Type != v1beta1.PredictorComponent:
		c.addCallerArgs(podspec.Container(pod.Containers, v1beta1.ServerContainer))
	}
	if err != nil {
		return err
	}
	pod.EphemeralContainers = nil
	for i := range pod.Containers {
		if c.Type == v1beta1.PredictorComponent || (c.Type == v1beta1.TransformerComponent && i == 0) {
			podspec.SetEnv(&pod.Containers[i], corev1.EnvVar{Name: "INFERENCE_SERVICE_NAME", Value: c.Resolved.Service.Name})
		}
	}
	c.BaseTemplate = corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(c.Meta.Labels), Annotations: maps.Clone(c.Meta.Annotations)},
		Spec:       pod,
	}
	if c.Type == v1beta1.PredictorComponent && c.Resolved.Service.Spec.Predictor.WorkerSpec != nil {
		return c.buildWorker()
	}
	return nil
}

// Mount adds the model's files to the template, from what the cluster holds for c.Files.
func (c *Component) Mount(in modelmount.Inputs) (_ modelmount.Result, err error) {
	c.inputs, c.Template = in, *c.BaseTemplate.DeepCopy()
	files := c.Files()
	c.Mounted, err = modelmount.Inject(&c.Template, c.Meta.Namespace, files, in, c.Resolved.Settings)
	if cfg := c.Resolved.Settings; modelmount.SharesCA(c.Meta.Namespace, cfg) && c.Sidecar().UsesStorage(cfg) {
		c.Mounted.SharedCA = true
	}
	if err == nil && c.Worker != nil {
		files.Targets = []string{v1beta1.WorkerContainer}
		_, err = modelmount.Inject(c.Worker, c.Meta.Namespace, files, in, c.Resolved.Settings)
	}
	return c.Mounted, err
}
