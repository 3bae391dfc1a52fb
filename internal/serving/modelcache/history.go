package modelcache

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/digest"
)

// HistoryAnnotation repeats a cache's History, because a restore from a backup loses status. Without it
// the versions that services name would be filled with whatever the source has by then.
const HistoryAnnotation = "berth.serving.kserve.io/versions"

var (
	versionName = regexp.MustCompile(`^([0-9a-f]{8})?$`)
	revision    = regexp.MustCompile(`^[ -~]{1,256}$`)
)

// IsRevision reports whether text is fit to be passed on as a revision. A tenant can forge one.
func IsRevision(text string) bool { return revision.MatchString(text) }

// A History is the versions of a cache, newest first. Exactly one of them is current.
type History struct {
	// Source is a digest, so that a copy of the manifest with another source ignores the annotation.
	Source string `json:"source"`
	// Refresh is the last value of spec.refresh that has been carried out.
	Refresh  string                  `json:"refresh,omitempty"`
	Versions []v1alpha1.CacheVersion `json:"versions"`
}

// History returns the cache's versions, also before the manager has written its status.
func (c Cache) History() History {
	h := History{Source: sourceDigest(c.Spec.SourceModelURI), Refresh: c.Status.Refresh, Versions: c.Status.Versions}
	if h.isValid() {
		return h
	}
	var restored History
	if json.Unmarshal([]byte(c.GetAnnotations()[HistoryAnnotation]), &restored) == nil && restored.Source == h.Source && restored.isValid() {
		return restored
	}
	first := v1alpha1.CacheVersion{State: v1alpha1.VersionCurrent, Revision: c.Status.Revision}
	if wasFilled := len(c.Status.NodeStatus) > 0 || first.Revision != ""; !wasFilled && c.Spec.Refresh != "" {
		// This may be a refreshed cache that has lost its history, so the name of its first version is not free.
		h.Refresh, first.Name = c.Spec.Refresh, NextVersion("", c.Spec.Refresh)
	}
	h.Versions = []v1alpha1.CacheVersion{first}
	return h
}

func (h History) isValid() bool {
	names, states := map[string]bool{}, map[v1alpha1.VersionState]int{}
	for _, v := range h.Versions {
		if names[v.Name] || !versionName.MatchString(v.Name) || (v.Revision != "" && !IsRevision(v.Revision)) {
			return false
		}
		names[v.Name] = true
		states[v.State]++
	}
	return states[v1alpha1.VersionCurrent] == 1 && 1+states[v1alpha1.VersionFetching]+states[v1alpha1.VersionSuperseded] == len(h.Versions)
}

// String returns the value of HistoryAnnotation.
func (h History) String() string {
	text, _ := json.Marshal(h) // strings always marshal
	return string(text)
}

// Current returns the version that new pod templates get.
func (h History) Current() v1alpha1.CacheVersion {
	return h.Versions[slices.IndexFunc(h.Versions, func(v v1alpha1.CacheVersion) bool { return v.State == v1alpha1.VersionCurrent })]
}

// Find returns the version that a Mount names, with its revision.
func (h History) Find(name string) (_ v1alpha1.CacheVersion, found bool) {
	if i := slices.IndexFunc(h.Versions, func(v v1alpha1.CacheVersion) bool { return v.Name == name }); i >= 0 {
		return h.Versions[i], true
	}
	return v1alpha1.CacheVersion{}, false
}

// NextVersion names the version that a refresh fetches. The name depends on the current one, so that an
// earlier value of spec.refresh does not give an earlier version's name to other files.
func NextVersion(current, refresh string) string {
	return digest.Bytes([]byte(current + " " + refresh))[:8]
}

// VersionClaimSuffix is known to the chart's admission policy, which lets no pod write to such a claim.
const VersionClaimSuffix = ".cache.berth"

// ClaimOf returns the name of a version's claim.
func ClaimOf(claimName, version string) string {
	if version == "" {
		return claimName
	}
	return claimName + "." + version + VersionClaimSuffix
}
