package revision

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

const (
	// ReasonTooLarge is the reason of the error for templates that could not be stored.
	ReasonTooLarge = "InvalidSpec"
	// maxSize, in bytes, lets the templates of two revisions fit into one object in etcd.
	maxSize = 640 << 10
)

// Inputs are what templates were rendered from. The first five are hashed as JSON.
type Inputs struct {
	// Owner is what the resource's owner controls. A change always rolls out.
	Owner any
	// StampedOwner, if set, is a fuller form of Owner that running templates may have been hashed with: with the
	// labels and annotations of deploy tools as in Berth 0.2, or with what Policy.Loader takes care of.
	StampedOwner any
	// Unreleased, if set, is Owner without what a release changes.
	Unreleased any
	// Runtime is the other objects that shape the pod, without those that Berth's charts ship.
	Runtime any
	// Credentials has names, keys and settings, and never a secret value.
	Credentials any
	// HashVersion must be raised, from its default of 1, when the inputs change their shape. A hash
	// of another version is then replaced without a restart.
	HashVersion int

	// Generation is the resource's.
	Generation int64
	Facts      map[string]string
	Policy     Policy
}

// A Policy says which changes replace the running templates, beside those of the owner.
type Policy struct {
	// Pinned holds back changes to the runtime too.
	Pinned bool
	// Automatic rolls out new defaults, unless Pinned.
	Automatic bool
	// Stateless is for pods that hold no model. It is Automatic, except for an inherited template.
	Stateless bool
	// Incomplete is true while a Secret is missing. The fresh template then lacks it, so only the
	// owner may roll that out.
	Incomplete bool
	// Replace gives up the running templates, whatever else holds.
	Replace bool
	// Inert, if set, picks the labels and annotations that are not worth a restart.
	Inert func(key string) bool
	// Loader, if set, names a sidecar among the init containers that applies some of the owner's edits without a restart. While the
	// running templates lack it, those edits count, through StampedOwner.
	Loader string
	// ShapeLabel, if set, is a label whose value shows the kind of workload that a template is for.
	ShapeLabel string
}

// Desired is the revision that a resource's spec gives now.
type Desired struct {
	Revision
	Policy Policy

	stampedOwner string
}

// New returns the revision of freshly rendered templates.
func New(pods []corev1.PodTemplateSpec, in Inputs) (_ *Desired, err error) {
	hash := func(inputs any) string {
		sum, failed := digest.JSON(inputs)
		err = cmp.Or(err, failed)
		return fmt.Sprintf("%d:%s", max(in.HashVersion, 1), sum)
	}
	d := &Desired{Policy: in.Policy, Revision: Revision{
		Hashes: Hashes{hash(in.Owner), hash(in.Runtime), hash(in.Credentials)}, Number: in.Generation, Facts: in.Facts,
	}}
	if d.stampedOwner = d.Hashes.Owner; in.StampedOwner != nil {
		d.stampedOwner = hash(in.StampedOwner)
	}
	if in.Unreleased != nil {
		d.Edit = hash(in.Unreleased)
	}
	size := 0
	for _, pod := range pods {
		data := in.Policy.marshal(pod)
		size += len(data)
		d.Templates = append(d.Templates, Template{ID: digest.Bytes(data), Pod: pod})
	}
	for i, t := range d.Templates {
		d.Templates[i].Pod = modelpod.NameRevision(t.Pod, d.Templates[0].ID)
	}
	if size > maxSize {
		return nil, failure.Stall(ReasonTooLarge, "the pod templates have %d bytes, and may have %d; move long text into a ConfigMap", size, maxSize)
	}
	return d, err
}

// HasOwner reports whether a stored hash stands for the resource's part in d.
func (d *Desired) HasOwner(hash string) bool { return hash == d.Hashes.Owner || hash == d.stampedOwner }

// HaveOwner is HasOwner for inputs whose templates are yet to be rendered.
func (in Inputs) HaveOwner(hash string) bool {
	d, err := New(nil, in)
	return err == nil && d.HasOwner(hash)
}

// HasOrigin reports whether a stored origin stands for all of d's inputs.
func (d *Desired) HasOrigin(origin string) bool {
	stamped := d.Hashes
	stamped.Owner = d.stampedOwner
	return origin == d.Hashes.Origin() || origin == stamped.Origin()
}

// marshal leaves out the inert keys, so that they are no part of a template's ID.
func (p Policy) marshal(pod corev1.PodTemplateSpec) []byte {
	data, _ := json.Marshal(p.withInertOf(pod, corev1.PodTemplateSpec{})) // API types always marshal.
	return data
}

// withInertOf returns pod with the inert labels and annotations of another in place of its own.
func (p Policy) withInertOf(pod, other corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	if p.Inert == nil {
		return pod
	}
	swap := func(own, others map[string]string) map[string]string {
		own = labels.Merge(own, nil)
		maps.DeleteFunc(own, func(key, _ string) bool { return p.Inert(key) })
		for key, value := range others {
			if p.Inert(key) {
				own[key] = value
			}
		}
		return own
	}
	pod.Labels, pod.Annotations = swap(pod.Labels, other.Labels), swap(pod.Annotations, other.Annotations)
	return pod
}
