package revision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

// shownFields is how many changed fields a status names.
const shownFields = 4

// fromPointer turns a JSON pointer into a field's path.
var fromPointer = strings.NewReplacer("/", ".", "~1", "/", "~0", "~")

// Describe returns a workload's title, with the fields that the waiting revision would change. It
// names no values, since those may be confidential.
func (c Choice) Describe(title string) string {
	if c.Waiting == nil || c.IsInherited() {
		return title
	}
	var fields []string
	for i, t := range c.Templates {
		policy := c.Waiting.Policy
		was, next := withoutDerived(t.Pod), withoutDerived(c.Waiting.Templates[i].Pod)
		patch, _ := jsonpatch.CreatePatch(policy.marshal(was), policy.marshal(next)) // Both are JSON objects.
		for _, op := range patch {
			fields = append(fields, fromPointer.Replace(strings.TrimPrefix(op.Path, "/")))
		}
	}
	slices.Sort(fields)
	if fields = slices.Compact(fields); len(fields) > shownFields {
		fields = append(fields[:shownFields], fmt.Sprint(len(fields)-shownFields, " more"))
	}
	return fmt.Sprintf("%s (it changes %s)", title, strings.Join(fields, ", "))
}

// withoutDerived leaves out how a revision's versions are held. That follows from the rest, so its change tells the owner nothing.
func withoutDerived(pod corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod = modelpod.NameRevision(pod, "")
	pod.Annotations = maps.Clone(pod.Annotations)
	delete(pod.Annotations, origin.ReportersAnnotation)
	return pod
}

// ReasonInherited is the reason of TemplatePending while KServe's template runs.
const ReasonInherited = "InheritedFromKServe"

const reasonCacheChanged = "ModelCacheChanged"

// Pending collects what waits in a resource's workloads, for its condition TemplatePending. The zero value is empty.
type Pending struct {
	workloads, others []string
	reason            string
}

// Add notes a workload, if a revision waits for it that could be rolled out.
func (p *Pending) Add(title string, c Choice) {
	if c.Waiting == nil || c.Waiting.Policy.Incomplete {
		return
	}
	p.workloads = append(p.workloads, c.Describe(title))
	if c.IsInherited() {
		p.reason = ReasonInherited
	} else if c.Main().Annotations[modelcache.MountAnnotation] != c.Waiting.Main().Annotations[modelcache.MountAnnotation] {
		p.reason = cmp.Or(p.reason, reasonCacheChanged)
	}
}

// AddCache notes that the pods would mount another model cache after a release, or another version of theirs.
func (p *Pending) AddCache() {
	p.reason = cmp.Or(p.reason, reasonCacheChanged)
	p.AddOther("a change of the model's cache or of its version waits")
}

// AddOther notes something else that waits for the same annotation.
func (p *Pending) AddOther(sentence string) { p.others = append(p.others, sentence) }

// Report adds the condition, if anything waits.
func (p *Pending) Report(set *conditions.Set) {
	waiting := p.others
	if len(p.workloads) > 0 {
		waiting = slices.Insert(waiting, 0, "a newer pod template waits for the "+strings.Join(p.workloads, " and the "))
	}
	if len(waiting) > 0 {
		set.Inform(v1beta1.TemplatePending, conditions.True(cmp.Or(p.reason, "DefaultsChanged"),
			fmt.Sprintf("%s; to roll it out, give the annotation %s a new value", strings.Join(waiting, ", and "), v1beta1.ReleaseAnnotation)))
	}
}
