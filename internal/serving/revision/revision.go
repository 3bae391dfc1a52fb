// Package revision decides between freshly rendered pod templates and the running ones, so that a
// model restarts only when its owner changes it. Everything in it is pure.
package revision

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

// A Revision is the pod templates of a workload, with the hashes of what they were rendered from.
// It is stored as JSON, so fields are only ever added.
type Revision struct {
	// Templates has one entry, or a leader's and its workers'.
	Templates []Template `json:"templates"`
	Hashes    Hashes     `json:"hashes"`
	// Edit is Hashes.Owner without what a release changes. It is empty for a revision that was read from a workload.
	Edit string `json:"edit,omitempty"`
	// Number is at least the resource's generation, and grows with each new revision.
	Number int64 `json:"number,omitempty"`
	// Facts are what the resource's controller must know of these pods after the spec has moved on.
	Facts map[string]string `json:"facts,omitempty"`
}

// A Template is one pod template of a revision.
type Template struct {
	// ID tells it from any other. It is empty for one that KServe wrote.
	ID  string                 `json:"id,omitempty"`
	Pod corev1.PodTemplateSpec `json:"pod"`
}

// Hashes stand for the inputs of a revision. Each starts with its version, as in "1:…".
type Hashes struct {
	Owner       string `json:"owner,omitempty"`
	Runtime     string `json:"runtime,omitempty"`
	Credentials string `json:"credentials,omitempty"`
}

// Origin is the same for revisions that differ only in Berth's defaults.
func (h Hashes) Origin() string { return digest.Bytes([]byte(h.Owner + h.Runtime + h.Credentials)) }

// IsInherited reports whether KServe wrote the templates. Any change to them, even a label, restarts the pods.
func (r *Revision) IsInherited() bool { return r.Templates[0].ID == "" }

// IDs returns the values that modelpod.TemplateLabel has on the revision's pods.
func (r *Revision) IDs() (ids []string) {
	for _, t := range r.Templates {
		ids = append(ids, t.ID)
	}
	return ids
}

// Is reports whether both revisions have the same templates.
func (r *Revision) Is(other *Revision) bool { return slices.Equal(r.IDs(), other.IDs()) }

// IsSameEdit reports whether the owner has changed nothing between the two revisions, a release aside.
func (r *Revision) IsSameEdit(other *Revision) bool {
	return r.Hashes.Owner == other.Hashes.Owner || (r.Edit != "" && r.Edit == other.Edit)
}

// Name is what status calls the revision of the given workload.
func (r *Revision) Name(workload string) string {
	if r.IsInherited() {
		return names.Label(workload, "-kserve")
	}
	return names.Label(workload, fmt.Sprintf("-%.8s", r.Templates[0].ID))
}

// Main returns the template of the pods that take requests. Do not change it.
func (r *Revision) Main() *corev1.PodTemplateSpec { return &r.Templates[0].Pod }

// Pods returns copies of the templates, each with its ID in a label. That label also tells the pod
// webhook that a pod is complete.
func (r *Revision) Pods() (pods []corev1.PodTemplateSpec) {
	for _, t := range r.Templates {
		pod := *t.Pod.DeepCopy()
		if t.ID != "" {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, modelpod.TemplateLabel, t.ID)
		}
		pods = append(pods, pod)
	}
	return pods
}
