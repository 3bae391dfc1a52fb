package render

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// hashVersion must be raised when the same service would give other inputs.
const hashVersion = 3

// A contribution is what the service, or one config, says about the pods of one workload. Replica
// counts and routes are not in it.
type contribution struct {
	Name               string                           `json:"name,omitempty"`
	Model              v1alpha2.LLMModelSpec            `json:"model,omitzero"`
	StorageInitializer *v1alpha2.StorageInitializerSpec `json:"storageInitializer,omitempty"`
	Engine             v1alpha2.WorkloadSpec            `json:"engine,omitzero"`
	Picker             v1alpha2.EndpointPickerSpec      `json:"picker,omitzero"`
	Tracing            *v1alpha2.TracingSpec            `json:"tracing,omitempty"`
	// Download is what the scheduler and the tokenizer inherit of the engine's initializer.
	Download *corev1.Container `json:"engineDownload,omitempty"`
	Cleared  serving.Zeros     `json:"cleared,omitempty"`
	// Server is the name of the engine.
	Server  string                  `json:"server,omitempty"`
	Profile *v1alpha2.EngineProfile `json:"profile,omitempty"`
}

// ownerInputs are the service's contribution, and what follows for the pods from the rest of it.
type ownerInputs struct {
	contribution
	Metadata map[string]string `json:"metadata,omitempty"`
	Role     role              `json:"role"`
	Pool     string            `json:"pool"`
	Account  string            `json:"account,omitempty"`
	TLS      bool              `json:"tls,omitempty"`
	// LoadsLive takes the place of the adapters, which are then no part of the pods.
	LoadsLive bool `json:"loadsLive,omitempty"`

	PickerConfig string `json:"pickerConfig,omitempty"`
	Prefill      bool   `json:"prefill,omitempty"`
	Elects       bool   `json:"elects,omitempty"`
	Tokenizer    bool   `json:"tokenizer,omitempty"`
}

// configInputs are the other objects that shape the pods, without those that Berth's charts ship.
type configInputs struct {
	Configs  []contribution    `json:"configs,omitempty"`
	Download *corev1.Container `json:"download,omitempty"`
}

func (w *Workload) contribution(name string, layer compose.Layer) contribution {
	spec := layer.Spec
	c := contribution{Name: name, Model: spec.Model, StorageInitializer: spec.StorageInitializer, Tracing: spec.Tracing}
	if w.IsEngine() {
		c.Server, c.Profile = spec.Engine, spec.EngineProfile
	}
	switch picker := ptr.Deref(compose.Scheduler(spec), v1alpha2.SchedulerSpec{}).EndpointPickerSpec; w.role {
	case scheduler:
		c.Picker, c.Download = picker, downloadEnv(spec.Template)
		c.Picker.Replicas, c.Picker.Tokenizer = nil, nil
	case tokenizer:
		c.Picker.Tokenizer, c.Download = picker.Tokenizer, downloadEnv(spec.Template)
		c.Model.LoRA, c.Tracing = nil, nil
	case prefill:
		c.Engine = ptr.Deref(spec.Prefill, v1alpha2.WorkloadSpec{})
	default:
		c.Engine = spec.WorkloadSpec
	}
	c.Engine.Replicas, c.Engine.Scaling, c.Engine.RolloutStrategy = nil, nil, nil
	c.Cleared = slices.DeleteFunc(slices.Clone(layer.Cleared), func(path []string) bool { return !w.isShapedBy(path) })
	return c
}

// isShapedBy reports whether the field at a path below spec bears on the workload's pods.
func (w *Workload) isShapedBy(path []string) bool {
	own := map[role]string{prefill: "prefill.", scheduler: "router.scheduler.", tokenizer: "router.scheduler.tokenizer."}[w.role]
	rest, isOwn := strings.CutPrefix(strings.Join(path, "."), own)
	field, _, _ := strings.Cut(rest, ".")
	return path[0] == "model" || path[0] == "tracing" ||
		(isOwn && slices.Contains([]string{"template", "worker", "parallelism", "labels", "annotations", "kvCacheOffloading"}, field))
}

func (w *Workload) ownerInputs() ownerInputs {
	p, inherited := w.Resolved, w.inherited()
	in := ownerInputs{
		contribution: w.contribution("", p.Own), Role: w.role, Pool: p.In(0).PoolName(), Account: w.Identity.Source, TLS: p.TLS,
		Metadata: merged(inherited.Labels, inherited.Annotations, p.storageAnnotations(),
			withPrefix(p.Service.Annotations, v1beta1.ReleaseAnnotation, origin.RefreshAnnotation, v1alpha2.WithoutContainersAnnotation)),
	}
	if w.role == scheduler {
		in.PickerConfig, in.Prefill, in.Elects, in.Tokenizer = p.PickerConfig, p.Spec.Prefill != nil, w.Elects(), p.Tokenizer != nil
	} else if w.IsEngine() {
		maps.Copy(in.Metadata, withPrefix(p.Service.Annotations, rules.DevicePrefix))
	}
	return in
}

func (w *Workload) configInputs() (in configInputs) {
	for _, layer := range w.Resolved.Layers {
		if !layer.BuiltIn {
			in.Configs = append(in.Configs, w.contribution(layer.Name+strings.Join(layer.Without, ","), layer))
		}
	}
	if download := w.Pods[0].Mounted.Container; download != nil && download.Labels[serving.BuiltInLabel] != download.Name {
		in.Download = &download.Spec.Container
	}
	return in
}

// ownersPart returns the inputs that are known before the model is mounted.
func (w *Workload) ownersPart() revision.Inputs {
	owner, in := w.ownerInputs(), revision.Inputs{HashVersion: hashVersion}
	if w.Resolved.LoadsLive && owner.Model.LoRA != nil {
		in.StampedOwner = owner
		owner.LoadsLive, owner.Model.LoRA = true, &v1alpha2.LoRASpec{LoRALimits: owner.Model.LoRA.LoRALimits}
	}
	unreleased := owner
	unreleased.TLS, unreleased.Metadata = false, maps.Clone(owner.Metadata) // TLS follows its setting at a release.
	delete(unreleased.Metadata, v1beta1.ReleaseAnnotation)
	in.Owner, in.Unreleased = owner, unreleased
	return in
}

// IsUnedited reports whether the owner's part of some engine is as it was in a revision. One is enough,
// since prefill and decode need the same weights.
func (res *Resolved) IsUnedited(since *revision.Revision) bool {
	return slices.ContainsFunc(res.Engines, func(w *Workload) bool { return w.ownersPart().HaveOwner(since.Hashes.Owner) })
}

// desired returns the revision of the workload's freshly rendered templates, for a slot.
func (w *Workload) desired(slot int) (*revision.Desired, error) {
	if w.fault != nil {
		return nil, w.fault
	}
	first := w.Pods[0] // a group's pods have one account
	in := w.ownersPart()
	in.Runtime, in.Generation = w.configInputs(), w.Resolved.Service.Generation
	in.Credentials = credentials.Outlines(first.inputs.Credentials, first.Mounted.Access)
	in.Policy = revision.Policy{
		Pinned:     Enabled(w.Resolved.Service, v1beta1.DisableAutoUpdateAnnotation),
		Automatic:  bool(w.Resolved.Settings.Rollout.Automatic),
		Incomplete: first.Mounted.AccessError != nil,
		ShapeLabel: ComponentLabel,
	}
	if w == w.Resolved.Engines[0] {
		in.Facts = map[string]string{engine.ShapeFact: rules.Shape(w.Resolved.Spec)}
	}
	if in.StampedOwner != nil && w.IsEngine() {
		in.Policy.Loader = sidecarapi.AdapterContainer
	}
	var pods []corev1.PodTemplateSpec
	for _, pod := range w.In(slot).Pods {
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

// passedOn returns those of a spec's annotations that are meant for its pods and its Service.
func passedOn(annotations map[string]string) map[string]string {
	kept := withoutOurs(annotations)
	delete(kept, v1alpha2.ModelRoutingAnnotation)
	return kept
}
