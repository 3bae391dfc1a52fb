// Package restore keeps, in an annotation on a resource, what Berth has decided for it and could
// not work out again. A restore from backup drops status, and brings objects back in any order, so
// the resource itself must say which of them to wait for.
package restore

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
)

// Notes are the content of serving.RestoreAnnotation. Fields are only ever added.
type Notes struct {
	// Name is the resource's. A copy of its manifest under another name starts afresh.
	Name string `json:"name"`
	// Runtime is "Kind/name" of the runtime that was chosen automatically.
	Runtime string `json:"runtime,omitempty"`
	// KeepRuntime is set from a stop or a restore until the model has loaded again. Otherwise status shows that it has.
	KeepRuntime bool `json:"keepRuntime,omitempty"`
	// Status repeats those annotations of the status that decide what pods look like.
	Status map[string]string `json:"status,omitempty"`
	// Rollouts has an entry for each workload whose stable revision may be older than the spec.
	Rollouts map[string]Rollout `json:"rollouts,omitempty"`
	// Versions has the versions of its sources that each revision serves, as modelversion.Held does.
	Versions map[string]string `json:"versions,omitempty"`
}

// A Rollout names the revision that a workload should run.
type Rollout struct {
	// Stable is that revision's name, and Origin the hash of what it was rendered from, if the spec can render it again.
	Stable string `json:"stable"`
	Origin string `json:"origin,omitempty"`
	// Pinned is the hash of the resource's part in that revision, if the owner holds a newer runtime back.
	Pinned string `json:"pinned,omitempty"`
	// Attempt is that of the newer revision, if there is one.
	Attempt Attempt `json:"attempt,omitzero"`
}

// An Attempt is one try of a revision as a canary.
type Attempt struct {
	Revision string `json:"revision"`
	// Owner is the hash of the resource's part in the revision, and Origin that of all its inputs.
	Owner  string `json:"owner,omitempty"`
	Origin string `json:"origin,omitempty"`
	// With stands for the revisions of the workloads that are tried together with it.
	With string `json:"with,omitempty"`
	// Number counts the workload's attempts.
	Number int `json:"number,omitempty"`
	// Checks stands for those that the owner has set.
	Checks string `json:"checks,omitempty"`
	// Asked is the percentage of requests that it was to get.
	Asked int64 `json:"asked,omitempty"`
	// Reason is set once it has failed.
	Reason string `json:"reason,omitempty"`
}

// Of returns a resource's notes, which are empty if it has none that can be read.
func Of(resource metav1.Object) (notes Notes) {
	if json.Unmarshal([]byte(resource.GetAnnotations()[serving.RestoreAnnotation]), &notes) != nil || notes.Name != resource.GetName() {
		return Notes{Name: resource.GetName()}
	}
	return notes
}

// String returns the annotation's value, which is empty if there is nothing to note.
func (n Notes) String() string {
	if n.Runtime == "" && len(n.Status)+len(n.Rollouts)+len(n.Versions) == 0 {
		return ""
	}
	text, _ := json.Marshal(n) // Strings and numbers always marshal.
	return string(text)
}

// SetRollout replaces the entry of a workload. An empty one removes it.
func (n *Notes) SetRollout(workload string, r Rollout) {
	delete(n.Rollouts, workload)
	if r == (Rollout{}) {
		return
	}
	if n.Rollouts == nil {
		n.Rollouts = map[string]Rollout{}
	}
	n.Rollouts[workload] = r
}
