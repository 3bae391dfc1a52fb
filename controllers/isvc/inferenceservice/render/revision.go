package render

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// controlKeys are labels and annotations about scaling and routing. Pods carry them, but nothing
// reads them there, so a change to one is not worth a restart.
var controlKeys = []string{serving.AutoscalerClassAnnotation, serving.VisibilityLabel, serving.KnativeVisibilityLabel}

type (
	// A Revision is a component's pod template and the record of where it came from.
	Revision = revision.Revision
	// Running describes a component's workload.
	Running = revision.Running
)

// revise decides between a freshly rendered template and the running one.
func (c *Component) revise(fresh corev1.PodTemplateSpec, running *Running) (Revision, error) {
	if c.CutOver {
		running = nil
	}
	return revision.Choose(fresh, running, revision.Inputs{
		Owner:       c.ownerInputs(),
		Runtime:     c.runtimeInputs(),
		Credentials: append(credentials.Outlines(c.inputs.Credentials, c.Mounted.Access), c.SidecarAccess.Outlines...),
		Pinned:      manifest.Enabled(c.Plan.Service, v1beta1.DisableAutoUpdateAnnotation),
		Automatic:   bool(c.Plan.Settings.Rollout.Automatic),
		Stateless:   c.IsStandalone(),
		Incomplete:  c.Mounted.AccessError != nil,
		Inert:       controlKeys,
	})
}
