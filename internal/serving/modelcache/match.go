package modelcache

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/contract/origin"
)

// NodeGroupAnnotation chooses the group on which a service runs. The default is its cache's first.
const NodeGroupAnnotation = "serving.kserve.io/nodegroup"

// unmountable matches the end of a URI for which a download gives something else than the cache
// has at that path: an archive is unpacked, and a query is no part of a name.
var unmountable = regexp.MustCompile(`(?i)\?|\.(zip|tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))$`)

// Below returns the path of uri inside source, and whether it is source or lies below it.
func Below(source, uri string) (subPath string, ok bool) {
	rest, ok := strings.CutPrefix(canonical(uri), canonical(source))
	if !ok || rest == "" {
		return "", ok
	}
	rest, ok = strings.CutPrefix(rest, "/")
	// In a registry, a longer path is another repository.
	if !ok || strings.HasPrefix(canonical(uri), origin.FetchScheme+"://") || rest == "." || !fs.ValidPath(rest) || unmountable.MatchString(rest) {
		return "", false
	}
	return rest, true
}

func canonical(uri string) string {
	scheme, rest, found := strings.Cut(strings.TrimSpace(uri), "://")
	if !found {
		return scheme
	}
	return strings.ToLower(scheme) + "://" + strings.TrimRight(rest, "/")
}

// Match returns the cache with the longest source that holds uri, of those that a service in
// namespace may use. Of equals, the namespace's own wins, and then the first. If group is not
// empty, the cache must list it.
func Match(caches []Cache, namespace, uri, group string) (best Cache, found bool) {
	bestRank := 0
	for _, c := range caches {
		rank := 2 * len(canonical(c.Spec.SourceModelURI))
		if c.GetNamespace() == namespace {
			rank++
		} else if c.GetNamespace() != "" {
			continue
		}
		_, holds := Below(c.Spec.SourceModelURI, uri)
		if holds && rank > bestRank && c.GetDeletionTimestamp() == nil && (group == "" || slices.Contains(c.Spec.NodeGroups, group)) {
			best, bestRank, found = c, rank, true
		}
	}
	return best, found
}
