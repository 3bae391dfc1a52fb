package fleet

import (
	"slices"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// maxUnusedVersions is how many superseded versions a cache remembers after their last user. A service that
// is rolled back or restored may name one again.
const maxUnusedVersions = 8

// A version is one content of a cache's source. Its files never change, so that all pods of a service's
// revision serve the same weights. A refresh makes a new one.
type version struct {
	v1alpha1.CacheVersion
	cache *cache
	copy  modelcache.Copy

	// used is true if a service or a pod names the version. Users are the namespaces and groups that need a claim.
	used  bool
	users []user
	// inherited is true if a service runs KServe's template, whose pods the manager does not watch.
	inherited bool
	// pending describes the pods that fit no node, by group.
	pending map[string]pendingPods

	placements []*placement
	downloads  map[*share]*volume
	// lost is true if neither a node nor the source has the files any more.
	lost bool
	// adoptedChecksum is what a download must give, if the copies from KServe have been read and agree.
	adoptedChecksum string
}

// isObsolete reports whether the version's copies and volumes can go.
func (v *version) isObsolete() bool { return v.State == v1alpha1.VersionSuperseded && !v.used }

func (c *cache) newVersion(stored v1alpha1.CacheVersion) *version {
	return &version{CacheVersion: stored, cache: c, copy: c.Copy(stored.Name), pending: map[string]pendingPods{}, downloads: map[*share]*volume{}}
}

// addVersions reads the cache's history, and begins the refresh that its spec asks for.
func (c *cache) addVersions() {
	c.history = c.History()
	if c.Spec.Refresh != "" && c.Spec.Refresh != c.history.Refresh {
		name := c.nextName()
		begun, _ := c.history.Find(name)
		begun.Name, begun.State = name, v1alpha1.VersionFetching
		c.next = c.newVersion(begun)
		c.versions = append(c.versions, c.next)
	}
	for _, stored := range c.history.Versions {
		if stored.State != v1alpha1.VersionFetching { // If it is not c.next, its refresh was called off.
			c.versions = append(c.versions, c.newVersion(stored))
		}
	}
	c.current = c.version(c.history.Current().Name)
}

// nextName returns a name that no current or superseded version has.
func (c *cache) nextName() string {
	for refresh := c.Spec.Refresh; ; refresh += "+" {
		name := modelcache.NextVersion(c.history.Current().Name, refresh)
		if other, taken := c.history.Find(name); !taken || other.State == v1alpha1.VersionFetching {
			return name
		}
	}
}

// version returns the version of the given name, or nil.
func (c *cache) version(name string) *version {
	if i := slices.IndexFunc(c.versions, func(v *version) bool { return v.Name == name }); i >= 0 {
		return c.versions[i]
	}
	return nil
}

// advance ends a refresh that is done, and updates the history for status. It comes after the pass's other
// decisions, so that no copy is removed before status says that it is superseded.
func (c *cache) advance() {
	switch next := c.next; {
	case c.invalid != nil:
		return
	case next == nil && c.current.lost && !c.current.used:
		// Nobody asks for the lost files, so the cache follows its source. That takes a new name, since a
		// service that comes back from a backup may still have the old one.
		c.current.State = v1alpha1.VersionSuperseded
		c.versions = slices.Insert(c.versions, 0, c.newVersion(v1alpha1.CacheVersion{Name: c.nextName(), State: v1alpha1.VersionCurrent}))
	case next == nil:
	case c.current.isKnownToBe(next.Revision): // The source has not changed.
		c.versions, c.next, c.history.Refresh = c.versions[1:], nil, c.Spec.Refresh
	case !c.current.hasCopy() || (next.hasCopy() && !next.isOnItsWay()):
		c.current.State, next.State = v1alpha1.VersionSuperseded, v1alpha1.VersionCurrent
		c.current, c.next, c.history.Refresh = next, nil, c.Spec.Refresh
	}
	c.history.Versions = nil
	unused := 0
	for _, v := range c.versions {
		if v.isObsolete() && len(v.placements) == 0 {
			if unused++; unused > maxUnusedVersions {
				continue
			}
		}
		c.history.Versions = append(c.history.Versions, v.CacheVersion)
	}
}

// isKnownToBe reports whether all copies have a revision. One from KServe may be older than the version says.
func (v *version) isKnownToBe(revision string) bool {
	return revision != "" && revision == v.Revision &&
		!slices.ContainsFunc(v.placements, func(p *placement) bool { return p.isWhole() && p.reported.Revision == "" })
}

func (v *version) hasCopy() bool { return slices.ContainsFunc(v.placements, (*placement).isWhole) }

// isOnItsWay reports whether some node is still getting its copy. A node that fails, or has no agent or no
// space, does not hold up a refresh.
func (v *version) isOnItsWay() bool {
	return slices.ContainsFunc(v.placements, func(p *placement) bool {
		return p.isExpected() && !p.isWhole() && !p.isStuck()
	})
}

// refreshState describes the latest refresh.
func (c *cache) refreshState() conditions.State {
	if c.next != nil {
		state := c.next.downloadState()
		state.Message = "services get the earlier version meanwhile; " + state.Message
		return state
	}
	if !c.current.Downloaded {
		return c.current.downloadState()
	}
	if revision := c.history.Current().Revision; revision != "" {
		return conditions.True(string(v1alpha1.Refreshed), "new pod templates get revision "+revision)
	}
	return conditions.True(string(v1alpha1.Refreshed), "new pod templates get the version "+c.history.Current().Name)
}
