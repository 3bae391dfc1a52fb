package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/scheme"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// holdRetry is how often a ConfigMap that cannot be written is tried again.
const holdRetry = 15 * time.Second

var allKinds = sync.OnceValue(scheme.New)

// versions is what a pass has found of the versions that its revisions serve.
type versions struct {
	revisions []modelversion.Revision
	held      modelversion.Held
	// isWritable is set once the ConfigMap is known to be Berth's.
	isWritable bool
}

// holdVersions keeps all pods of a revision on one version of each source. It comes before any workload
// is applied, so that the pods of a restored resource find their versions. It fails only for an outage.
func (r *Runner) holdVersions(ctx context.Context) error {
	v := &r.versions
	v.revisions = r.knownRevisions(ctx)
	if v.held = modelversion.Settle(r.Notes.Versions, v.revisions); len(v.held) == 0 {
		return nil
	}
	err := r.publishVersions(ctx)
	if r.Notes.Versions = v.held; err == nil {
		err = r.replaceMismatchedPods(ctx)
	}
	return r.warnUnlessOutage(err)
}

// CarryVersions holds a plan's new revisions to the versions of those that they succeed. Call it before
// their workload is applied, so that no pod asks the source first. It fails only for an outage.
func (r *Runner) CarryVersions(ctx context.Context, result Result) error {
	v := &r.versions
	before := v.held
	for _, s := range result.Successions {
		v.held = v.held.Carry(s.From, s.To)
	}
	if r.Notes.Versions = v.held; maps.Equal(before, v.held) || !v.isWritable {
		return nil
	}
	return r.warnUnlessOutage(r.writeVersions(ctx))
}

// warnUnlessOutage turns a failure to hold the versions into an Event and a later pass.
func (r *Runner) warnUnlessOutage(err error) error {
	if err == nil || failure.IsOutage(err) {
		return err
	}
	r.scope.Events.Eventf(r.resource, nil, corev1.EventTypeWarning, "ModelVersionNotHeld", "Hold", "%s", conditions.Note("pods may get another version of the model: "+err.Error()))
	r.scope.RecheckAt(r.scope.Now.Add(holdRetry))
	return nil
}

// publishVersions writes the ConfigMap that pods read. What that has already wins over the notes, which
// may come from an old copy of the manifest.
func (r *Runner) publishVersions(ctx context.Context) error {
	v, live := &r.versions, &corev1.ConfigMap{}
	key := client.ObjectKey{Namespace: r.scope.Owner.Namespace, Name: r.hold().ConfigMap}
	err := r.scope.References.Get(ctx, key, live)
	if client.IgnoreNotFound(err) != nil {
		return err
	} else if err == nil && live.Labels[modelversion.KindLabel] != r.engine.Kind {
		return apply.NameTaken("ConfigMap", live)
	}
	v.isWritable = true
	owned := slices.ContainsFunc(live.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == r.resource.GetUID() })
	if owned || len(live.OwnerReferences) == 0 { // Otherwise it is left from an earlier resource of this name.
		known := labels.Merge(r.Notes.Versions, nil)
		for _, rev := range v.revisions {
			if text := live.Data[rev.Key]; len(origin.ParseVersions(text)) >= max(len(origin.ParseVersions(known[rev.Key])), 1) {
				known[rev.Key] = text
			}
		}
		v.held = modelversion.Settle(modelversion.Held(known), v.revisions)
	}
	if owned && maps.Equal(labels.Merge(live.Data, labels.Set(v.held)), live.Data) {
		return nil
	}
	return r.writeVersions(ctx)
}

func (r *Runner) writeVersions(ctx context.Context) error {
	kind, err := apiutil.GVKForObject(r.resource, allKinds())
	if err != nil {
		return err
	}
	return r.scope.Writer.Share(ctx, &corev1.ConfigMap{Data: r.versions.held, ObjectMeta: metav1.ObjectMeta{
		Namespace: r.scope.Owner.Namespace, Name: r.hold().ConfigMap, Labels: labels.Set{modelversion.KindLabel: r.engine.Kind},
		// It is no controller reference, since a restored ConfigMap may still have the reference to its earlier owner.
		OwnerReferences: []metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: r.resource.GetName(), UID: r.resource.GetUID()}},
	}})
}

// replaceMismatchedPods deletes the pods that have another version. Those that take their place find the ConfigMap.
func (r *Runner) replaceMismatchedPods(ctx context.Context) error {
	for i := range r.pods {
		pod := &r.pods[i]
		if other := r.versions.held.Mismatch(pod); other != nil {
			if err := r.scope.Writer.Delete(ctx, pod); err != nil {
				return err
			}
			r.scope.Events.Eventf(r.resource, nil, corev1.EventTypeWarning, "OtherModelVersion", "Hold",
				"pod %s is replaced, since it has version %s of %s and its revision serves another", pod.Name, other.Version, cmp.Or(other.URI, "a source"))
		}
	}
	return nil
}

func (r *Runner) hold() modelversion.Hold {
	return modelversion.Hold{ConfigMap: modelversion.ConfigMapName(r.engine.Kind, r.scope.Owner.Name)}
}

// knownRevisions returns those of the history, and those that only some pods still run.
func (r *Runner) knownRevisions(ctx context.Context) (all []modelversion.Revision) {
	add := func(rev modelversion.Revision, ids ...string) {
		if rev.Key == "" || slices.ContainsFunc(all, func(known modelversion.Revision) bool { return known.Key == rev.Key }) {
			return
		}
		rev.Pods = slices.DeleteFunc(slices.Clone(r.pods), func(pod corev1.Pod) bool {
			return pod.Labels[modelversion.KeyLabel] != rev.Key && !slices.Contains(ids, pod.Labels[modelpod.TemplateLabel])
		})
		all = append(all, rev)
	}
	seen := sets.New[string]()
	for _, s := range r.history { // The newest record of a workload is first.
		record := &s.Record
		if record.Workload == "" || seen.Has(record.Workload) {
			continue
		}
		seen.Insert(record.Workload)
		for role, rev := range []*revision.Revision{&record.Stable, record.Candidate, record.Previous} {
			if rev != nil {
				current := rev != record.Previous
				add(modelversion.Revision{
					Key: rev.IDs()[0], Name: rev.Name(record.Workload), Current: current,
					Group: r.groupOf(rev, role, current), Cached: r.cachedSource(ctx, rev.Main()),
				}, rev.IDs()...)
			}
		}
	}
	for _, pod := range r.pods {
		add(modelversion.Revision{Key: pod.Labels[modelversion.KeyLabel]})
	}
	// Records are stored anew at each change, which must not reorder the status.
	slices.SortStableFunc(all, func(a, b modelversion.Revision) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// groupOf is the same for the revisions of a resource's workloads that take the same files and serve together.
func (r *Runner) groupOf(rev *revision.Revision, role int, current bool) string {
	pod := rev.Main()
	download := podspec.Container(pod.Spec.InitContainers, modelmount.InitializerName)
	if !r.engine.SharesVersions || !current || download == nil || pod.Labels[modelversion.KeyLabel] == "" {
		return ""
	}
	group, _ := digest.JSON([]any{ // API types always marshal.
		role, pod.Annotations[origin.RefreshAnnotation], pod.Annotations[signaturepolicy.Annotation], download.Args,
		podspec.EnvVar(download, "STORAGE_ALLOW_PATTERNS"), podspec.EnvVar(download, "STORAGE_IGNORE_PATTERNS"),
	})
	return group
}

// ModelVersions returns them for the resource's status. Stored are those that it has now, which stay for
// a revision of which nothing else is known: one that sleeps, or that only its last pods run.
func (r *Runner) ModelVersions(stored []serving.ModelVersion) []serving.ModelVersion {
	v := r.versions
	found := v.held.Describe(v.revisions)
	described := sets.New[string]()
	for _, version := range found {
		described.Insert(version.Revision)
	}
	for _, version := range stored {
		if !described.Has(version.Revision) && slices.ContainsFunc(v.revisions, func(rev modelversion.Revision) bool {
			return (rev.Current || len(rev.Pods) > 0) && strings.HasSuffix(version.Revision, fmt.Sprintf("-%.8s", rev.Key))
		}) {
			found = append(found, version)
		}
	}
	slices.SortStableFunc(found, func(a, b serving.ModelVersion) int { return cmp.Compare(a.Revision, b.Revision) })
	return found
}
