package render

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// A contribution is what the service, or one config, says about the pods of one workload. Replica
// counts and routes are not in it.
type contribution struct {
	Name               string                           `json:"name,omitempty"`
	Model              v1alpha2.LLMModelSpec            `json:"model,omitzero"`
	StorageInitializer *v1alpha2.StorageInitializerSpec `json:"storageInitializer,omitempty"`
	Engine             v1alpha2.WorkloadSpec            `json:"engine,omitzero"`
	Picker             v1alpha2.EndpointPickerSpec      `json:"picker,omitzero"`
	// Download is what the scheduler inherits of the engine's initializer.
	Download *corev1.Container `json:"engineDownload,omitempty"`
}

// ownerInputs are the service's contribution, and what follows for the pods from the rest of it.
type ownerInputs struct {
	contribution
	Metadata map[string]string `json:"metadata,omitempty"`
	Role     role              `json:"role"`
	Pool     string            `json:"pool"`
	Account  string            `json:"account,omitempty"`
	TLS      bool              `json:"tls,omitempty"`

	PickerConfig string `json:"pickerConfig,omitempty"`
	Prefill      bool   `json:"prefill,omitempty"`
	Elects       bool   `json:"elects,omitempty"`
}

// configInputs are the other objects that shape the pods, without those that Berth's charts ship.
type configInputs struct {
	Configs  []contribution    `json:"configs,omitempty"`
	Download *corev1.Container `json:"download,omitempty"`
}

func (w *Workload) contribution(name string, spec *compose.Spec) contribution {
	c := contribution{Name: name, Model: spec.Model, StorageInitializer: spec.StorageInitializer}
	switch s := compose.Scheduler(spec); {
	case w.role == scheduler && s != nil:
		c.Picker = s.EndpointPickerSpec
	case w.role == scheduler:
	case w.role != prefill:
		c.Engine = spec.WorkloadSpec
	default:
		if spec.Prefill != nil {
			c.Engine = *spec.Prefill
		}
		c.Engine.Labels, c.Engine.Annotations = merged(spec.Labels, c.Engine.Labels), merged(spec.Annotations, c.Engine.Annotations)
	}
	if w.role == scheduler {
		c.Download = downloadEnv(spec.Template)
	}
	c.Engine.Replicas, c.Engine.Scaling, c.Picker.Replicas = nil, nil, nil
	return c
}

func (w *Workload) ownerInputs() ownerInputs {
	p, inherited := w.Resolved, w.inherited()
	in := ownerInputs{
		contribution: w.contribution("", &p.Service.Spec), Role: w.role, Pool: p.PoolName(), Account: w.Identity.Source, TLS: p.TLS,
		Metadata: merged(inherited.Labels, inherited.Annotations, p.storageAnnotations(),
			withPrefix(p.Service.Annotations, v1beta1.ReleaseAnnotation, v1alpha2.WithoutContainersAnnotation)),
	}
	if w.role == scheduler {
		in.PickerConfig, in.Prefill, in.Elects = p.PickerConfig, p.Spec.Prefill != nil, w.Elects()
	}
	return in
}

func (w *Workload) configInputs() (in configInputs) {
	for _, layer := range w.Resolved.Layers {
		if !layer.BuiltIn {
			in.Configs = append(in.Configs, w.contribution(layer.Name+strings.Join(layer.Without, ","), layer.Spec))
		}
	}
	if download := w.Pods[0].Mounted.Container; download != nil && download.Labels[serving.BuiltInLabel] != download.Name {
		in.Download = &download.Spec.Container
	}
	return in
}

// desired returns the revision of the workload's freshly rendered templates.
func (w *Workload) desired() (*revision.Desired, error) {
	first := w.Pods[0] // a group's pods have one account
	in := revision.Inputs{
		Owner:       w.ownerInputs(),
		Runtime:     w.configInputs(),
		Credentials: credentials.Outlines(first.inputs.Credentials, first.Mounted.Access),
		Generation:  w.Resolved.Service.Generation,
		Policy: revision.Policy{
			Pinned:     Enabled(w.Resolved.Service, v1beta1.DisableAutoUpdateAnnotation),
			Automatic:  bool(w.Resolved.Settings.Rollout.Automatic),
			Incomplete: first.Mounted.AccessError != nil,
			ShapeLabel: ComponentLabel,
		},
	}
	if w.role == scheduler {
		in.HashVersion = 2 // The first lacks contribution.Download.
	}
	var pods []corev1.PodTemplateSpec
	for _, pod := range w.Pods {
		pods = append(pods, pod.Template)
	}
	return revision.New(pods, in)
}

// Enabled reports whether an annotation of svc is "true".
func Enabled(svc *v1alpha2.LLMInferenceService, annotation string) bool {
	return strings.EqualFold(strings.TrimSpace(svc.Annotations[annotation]), "true")
}

// withoutOurs leaves out Berth's own labels or annotations, which neither a tenant nor another child may set.
func withoutOurs(given map[string]string) map[string]string {
	kept := merged(given)
	maps.DeleteFunc(kept, func(key, _ string) bool { return strings.HasPrefix(key, "berth.serving.kserve.io/") })
	return kept
}
