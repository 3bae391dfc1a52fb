package render

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// ownerInputs is everything that a service's owner controls and that shapes a pod. Replica counts,
// routing and the cluster's settings are not in it.
type ownerInputs struct {
	Pod         *corev1.PodSpec           `json:"pod,omitempty"`
	Model       *v1beta1.ModelSpec        `json:"model,omitempty"`
	ART         *v1beta1.ARTExplainerSpec `json:"art,omitempty"`
	Worker      *v1beta1.WorkerSpec       `json:"worker,omitempty"`
	Predictor   string                    `json:"predictor,omitempty"`
	Files       modelmount.Request        `json:"files"`
	Workers     string                    `json:"workers,omitempty"`
	Labels      map[string]string         `json:"labels,omitempty"`
	Annotations map[string]string         `json:"annotations,omitempty"`
	Release     string                    `json:"release,omitempty"`
	Refresh     string                    `json:"refresh,omitempty"`
	Logger      *v1beta1.LoggerSpec       `json:"logger,omitempty"`
	Batcher     *v1beta1.Batcher          `json:"batcher,omitempty"`
	// Cleared is nil only in the inputs that Berth 0.2 hashed, so that a first zero counts as an edit and an upgrade does not.
	Cleared serving.Zeros `json:"cleared,omitzero"`
}

// runtimeInputs are the other objects that shape a pod. Those that Berth's charts ship count by
// name alone, so that an upgrade restarts nothing.
type runtimeInputs struct {
	Name     string                          `json:"name,omitempty"`
	Pod      *v1alpha1.ServingRuntimePodSpec `json:"pod,omitempty"`
	Worker   *v1alpha1.WorkerSpec            `json:"worker,omitempty"`
	Download *corev1.Container               `json:"download,omitempty"`
}

// controlKeys are labels and annotations about scaling and routing. Pods carry them, but nothing
// reads them there, so a change to one is not worth a restart.
var controlKeys = []string{serving.AutoscalerClassAnnotation, serving.VisibilityLabel, serving.KnativeVisibilityLabel}

// isStamp leaves out a key that the component has too, since only its owner can have put it there.
func (c *Component) isStamp(key string) bool {
	return revision.IsStamp(key) && c.Labels[key] == "" && c.Annotations[key] == ""
}

func (c *Component) isInert(key string) bool {
	return slices.Contains(controlKeys, key) || c.isStamp(key)
}

func (c *Component) withoutInert(m map[string]string) map[string]string {
	m = merged(m)
	maps.DeleteFunc(m, func(key, _ string) bool { return c.isInert(key) })
	return m
}

// ownersPart returns the inputs that are known before the model is mounted.
func (c *Component) ownersPart() revision.Inputs {
	stamped := c.ownerInputs()
	owner := stamped
	owner.Cleared = append(serving.Zeros{}, c.cleared...)
	owner.Labels, owner.Annotations = c.withoutInert(stamped.Labels), c.withoutInert(stamped.Annotations)
	unreleased := owner
	unreleased.Release = ""
	return revision.Inputs{Owner: owner, StampedOwner: stamped, Unreleased: unreleased}
}

// IsUnedited reports whether the owner's part of the component is as it was in a revision.
func (c *Component) IsUnedited(since *revision.Revision) bool {
	return c.ownersPart().HaveOwner(since.Hashes.Owner)
}

// desired returns the revision of freshly rendered templates.
func (c *Component) desired(pods ...corev1.PodTemplateSpec) (*revision.Desired, error) {
	svc, in := c.Resolved.Service, c.ownersPart()
	in.Runtime, in.Generation, in.Facts = c.runtimeInputs(), svc.Generation, c.Facts
	in.Credentials = append(credentials.Outlines(c.inputs.Credentials, c.Mounted.Access), c.SidecarAccess.Outlines...)
	in.Policy = revision.Policy{
		Pinned:     manifest.Enabled(svc, v1beta1.DisableAutoUpdateAnnotation),
		Automatic:  bool(c.Resolved.Settings.Rollout.Automatic),
		Stateless:  c.IsStandalone(),
		Incomplete: c.Mounted.AccessError != nil,
		Replace:    c.CutOver,
		Inert:      c.isInert,
	}
	return revision.New(pods, in)
}

func (c *Component) ownerInputs() ownerInputs {
	svc, sidecar := c.Resolved.Service, c.Sidecar()
	in := ownerInputs{
		Logger:      sidecar.Logger,
		Batcher:     sidecar.Batcher,
		Pod:         c.Pod,
		Files:       c.Files(),
		Labels:      without(merged(svc.Labels, c.Labels), controlKeys),
		Annotations: without(merged(svc.Annotations, c.Annotations), withheldAnnotations, controlKeys),
		Release:     svc.Annotations[v1beta1.ReleaseAnnotation],
		Refresh:     c.BaseTemplate.Annotations[origin.RefreshAnnotation],
	}
	switch c.Type {
	case v1beta1.PredictorComponent:
		in.Model, in.Worker = c.model(), svc.Spec.Predictor.WorkerSpec
	case v1beta1.ExplainerComponent:
		in.ART = svc.Spec.Explainer.ART
		fallthrough
	default:
		in.Workers, in.Predictor = c.workersFlag().value, c.protocolFlag().value+c.Resolved.predictorHost()
	}
	return in
}

func (c *Component) runtimeInputs() (in runtimeInputs) {
	if c.runtime.Spec != nil {
		if in.Name = c.runtime.String(); !c.runtime.IsBuiltIn() {
			in.Pod, in.Worker = &c.runtime.Spec.ServingRuntimePodSpec, c.runtime.Spec.WorkerSpec
		}
	}
	if download := c.Mounted.Container; download != nil && download.Labels[serving.BuiltInLabel] != download.Name {
		in.Download = &download.Spec.Container
	}
	return in
}
