// Package revision decides between a freshly rendered pod template and the running one, so that a
// model restarts only when its owner changes it.
package revision

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

const (
	// On a workload: the template that was last applied, and the hashes of what it came from.
	templateAnnotation    = "berth.serving.kserve.io/template"
	ownerAnnotation       = "berth.serving.kserve.io/owner-hash"
	runtimeAnnotation     = "berth.serving.kserve.io/runtime-hash"
	credentialsAnnotation = "berth.serving.kserve.io/credentials-hash"
	// InheritedAnnotation is on a workload for as long as it runs the template that KServe wrote.
	InheritedAnnotation = "berth.serving.kserve.io/inherited"

	// firstHashVersion is that of inputs whose shape has never changed.
	firstHashVersion = 1
)

// A Revision is a pod template and the record of where it came from.
type Revision struct {
	Template corev1.PodTemplateSpec
	// Held is true if Template is the running one, and a newer one waits.
	Held bool
	// Record goes into the workload's annotations.
	Record map[string]string

	key string
	// waiting is the newer template of a Held revision.
	waiting *corev1.PodTemplateSpec
}

// IsInherited reports whether KServe wrote the template. Any change to it, even a label, restarts the pods.
func (r Revision) IsInherited() bool { return r.Record[InheritedAnnotation] != "" }

// ID tells this revision's template from any other. It is the value of modelpod.TemplateLabel on
// the pods, and so is empty if the template is inherited.
func (r Revision) ID() string {
	if r.IsInherited() {
		return ""
	}
	return digest.Bytes([]byte(r.Record[r.key]))
}

// Origin stands for the owner's inputs, so it is the same for revisions that differ only in Berth's defaults.
func (r Revision) Origin() string {
	return digest.Bytes([]byte(r.Record[ownerAnnotation] + r.Record[runtimeAnnotation] + r.Record[credentialsAnnotation]))
}

// Labelled returns r with its ID on the template, which tells the pod webhook that the pods are complete.
func (r Revision) Labelled() Revision {
	if !r.IsInherited() {
		r.Template.Labels = labels.Merge(r.Template.Labels, labels.Set{modelpod.TemplateLabel: r.ID()})
	}
	return r
}

// Runs reports whether this revision's template is the one that the workload has.
func (r Revision) Runs(on *Running) bool {
	return on != nil && (r.IsInherited() || on.Annotations[r.key] == r.Record[r.key])
}

// Inputs are what a template was rendered from, and the policy for changes to them. The first
// three are hashed as JSON.
type Inputs struct {
	// Owner is what the resource's owner controls. A change always rolls out.
	Owner any
	// Runtime is the other objects that shape the pod, without those that Berth's charts ship.
	Runtime any
	// Credentials has names, keys and settings, and never a secret value.
	Credentials any

	// HashVersion must be raised, from its default of 1, when those three change their shape. A
	// hash of another version is then replaced without a restart.
	HashVersion int

	// Pinned holds back changes to Runtime too.
	Pinned bool
	// Automatic rolls out new defaults, unless Pinned.
	Automatic bool
	// Stateless is for pods that hold no model. It is Automatic, except for an inherited template.
	Stateless bool
	// Incomplete is true while a Secret is missing. The fresh template then lacks it, so only the
	// owner may roll that out.
	Incomplete bool
	// Inert are labels and annotations that nothing reads on a pod, and so are not worth a restart.
	Inert []string
	// Slot tells apart the templates of a workload that has several: the second has WorkerSlot.
	Slot string
}

// Choose returns the revision to run. With no workload yet, running is nil.
func Choose(fresh corev1.PodTemplateSpec, running *Running, in Inputs) (Revision, error) {
	next, err := in.revision(fresh)
	if err != nil || running == nil || next.Runs(running) {
		return next, err
	}
	kept, was := Revision{Record: maps.Clone(next.Record), key: next.key}, running.Annotations
	changed := func(key string) bool {
		return strings.HasPrefix(was[key], in.hashPrefix()) && was[key] != next.Record[key]
	}
	recorded, inherited, err := running.recorded(in.Slot, &fresh)
	if err != nil || !decodeTemplate(recorded, &kept.Template) {
		return next, err
	}
	kept.Record[next.key] = recorded
	if inherited {
		// KServe's runtimes and presets are swapped for Berth's at some point, so those do not count.
		if changed(ownerAnnotation) || (in.Automatic && !in.Pinned && !in.Incomplete) {
			return next, nil
		}
		kept.Held, kept.Record[InheritedAnnotation] = true, "true"
		return kept, nil
	}
	if kept.Held = !equality.Semantic.DeepEqual(in.withoutInert(kept.Template), in.withoutInert(fresh)); !kept.Held {
		return kept, nil
	}

	if in.releases(changed, running.Broken) {
		return next, nil
	}
	kept.waiting = &fresh
	for _, key := range []string{runtimeAnnotation, credentialsAnnotation} {
		if changed(key) {
			kept.Record[key] = was[key]
		}
	}
	return kept, nil
}

func (in Inputs) hashPrefix() string {
	return strconv.Itoa(max(in.HashVersion, firstHashVersion)) + ":"
}

// releases reports whether a template of Berth's own gives way to a newer one.
func (in Inputs) releases(changed func(hash string) bool, broken bool) bool {
	due := changed(credentialsAnnotation) || broken || (!in.Pinned && (changed(runtimeAnnotation) || in.Automatic || in.Stateless))
	return changed(ownerAnnotation) || (due && !in.Incomplete)
}

func decodeTemplate(recorded string, into *corev1.PodTemplateSpec) (ok bool) {
	return json.Unmarshal([]byte(recorded), into) == nil && len(into.Spec.Containers) > 0
}

func (in Inputs) withoutInert(t corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	t.Labels, t.Annotations = labels.Merge(t.Labels, nil), labels.Merge(t.Annotations, nil)
	for _, key := range in.Inert {
		delete(t.Labels, key)
		delete(t.Annotations, key)
	}
	return t
}

func (in Inputs) revision(template corev1.PodTemplateSpec) (Revision, error) {
	data, err := json.Marshal(template)
	if err != nil {
		return Revision{}, err
	}
	r := Revision{Template: template, key: templateAnnotation + in.Slot}
	r.Record = map[string]string{r.key: string(data)}
	for key, inputs := range map[string]any{ownerAnnotation: in.Owner, runtimeAnnotation: in.Runtime, credentialsAnnotation: in.Credentials} {
		hash, err := digest.JSON(inputs)
		if err != nil {
			return r, err
		}
		r.Record[key] = in.hashPrefix() + hash
	}
	return r, nil
}
