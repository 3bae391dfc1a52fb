package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// unknownVersion is shown for a cache whose copies from KServe may differ from its downloads.
const unknownVersion = "unknown"

// caching is what a pass has decided about model caches.
type caching struct {
	// chosen is the Mount of all workloads that share their versions, once isChosen. A refresh may end between two of them.
	chosen   *modelcache.Mount
	isChosen bool
	// waits is true if a release would change some Mount.
	waits bool
	// live has Result.Live of each workload that has been run.
	live map[string][]*revision.Revision
}

// CacheWaits reports whether a release would move the resource to another cache or version, or off its cache.
func (r *Runner) CacheWaits() bool { return r.caching.waits }

// markCache writes into a template which cache it mounts, if any.
func (r *Runner) markCache(ctx context.Context, m Mount, cfg *settings.Settings) error {
	q := modelcache.Query{Service: r.resource, Status: m.Status, URI: modelmount.AsConfigured(m.CacheURI, cfg), MountPath: modelmount.DefaultPath}
	if m.Files.Confidential != nil {
		q.URI = "" // A cache holds the files as they were downloaded.
	}
	pinned := strings.EqualFold(strings.TrimSpace(r.resource.GetAnnotations()[v1beta1.DisableAutoUpdateAnnotation]), "true")
	q.Choose = func(newest *modelcache.Mount) *modelcache.Mount {
		c := &r.caching
		if !c.isChosen || !r.engine.SharesVersions {
			c.chosen, c.isChosen = r.keptMount(newest, q.URI, m.IsUnedited, bool(cfg.Rollout.Automatic) && !pinned), true
			c.waits = c.waits || c.chosen != newest
		}
		return c.chosen
	}
	return r.engine.caches.Mark(ctx, r.scope, q, m.Pod, cfg)
}

// keptMount returns the Mount of a recorded revision that the owner has not edited since, and otherwise newest. A template
// is also replaced when its pods fail or a policy changes, and that must not change the weights.
func (r *Runner) keptMount(newest *modelcache.Mount, uri string, isUnedited func(*revision.Revision) bool, automatic bool) *modelcache.Mount {
	recorded := r.recorded()
	for _, workload := range slices.Sorted(maps.Keys(recorded)) {
		for _, rev := range recorded[workload] {
			running := modelcache.MountOf(rev.Main())
			hasDownloaded := origin.ParseVersions(r.versions.held[rev.IDs()[0]]).Of(origin.SourceID(uri)) != ""
			switch {
			case running == nil && newest != nil && hasDownloaded && isUnedited(rev):
				return nil
			case running == nil || automatic || !running.Holds(uri):
			case (newest == nil || newest.Copy != running.Copy) && isUnedited(rev):
				return running
			}
		}
	}
	return newest
}

// recorded returns the live revisions of each workload's newest record.
func (r *Runner) recorded() map[string][]*revision.Revision {
	all := map[string][]*revision.Revision{}
	for i := range r.history {
		if record := &r.history[i].Record; record.Namespace == r.scope.Owner.Namespace && all[record.Workload] == nil {
			all[record.Workload] = record.live()
		}
	}
	return all
}

// RecordCacheUses tells the caches, through the resource's status, of every version that a revision may still need.
func (r *Runner) RecordCacheUses(status *serving.Status) {
	all := r.recorded()
	for workload, live := range r.caching.live {
		if live != nil {
			all[workload] = live
		}
	}
	var mounts []*modelcache.Mount
	for _, workload := range slices.Sorted(maps.Keys(all)) {
		for _, rev := range all[workload] {
			if m := modelcache.MountOf(rev.Main()); m != nil {
				mounts = append(mounts, m)
			}
		}
	}
	modelcache.RecordOthers(status, r.resource, mounts)
}

// cachedSource returns the version that a template mounts from a model cache, if the cache knows one.
func (r *Runner) cachedSource(ctx context.Context, pod *corev1.PodTemplateSpec) origin.Versions {
	m := modelcache.MountOf(pod)
	if m == nil || !r.scope.Kinds.Known(&v1alpha1.LocalModelCache{}) || !r.scope.Kinds.Known(&v1alpha1.LocalModelNamespaceCache{}) {
		return nil
	}
	caches, _ := modelcache.List(ctx, r.scope.Cache, r.scope.Owner.Namespace) // The status keeps what it has.
	for _, c := range caches {
		if c.Key() != m.Key(r.scope.Owner.Namespace) {
			continue
		}
		if mounted, _ := c.History().Find(m.Version); mounted.Unverified {
			return origin.Versions{{URI: c.String(), Version: unknownVersion}}
		} else if mounted.Revision != "" {
			return origin.Versions{{URI: c.String(), Version: mounted.Revision}}
		}
	}
	return nil
}
