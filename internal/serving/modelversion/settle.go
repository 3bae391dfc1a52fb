package modelversion

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// Held has the versions of each revision by its key, as the text of origin.Versions.
type Held map[string]string

// A Revision is one that a resource runs, or may go back to.
type Revision struct {
	Key, Name string
	// Pods are those that run it now.
	Pods []corev1.Pod
	// Group, if not empty, is the same for revisions that answer a request together, and so need the same weights.
	Group string
	// Cached is what its pods mount from a cache, which holds that version itself.
	Cached origin.Versions
	// Current is false for a revision that has been replaced.
	Current bool
}

// add returns known with the sources of more that it lacks, and with the signers that it lacks.
func add(known, more origin.Versions) origin.Versions {
	for _, s := range more {
		if have := known.Find(s.ID); have == nil && len(known) < origin.MaxSources {
			known = append(known, s)
		} else if have != nil && have.Version == s.Version {
			have.Signer = cmp.Or(have.Signer, s.Signer)
		}
	}
	return known
}

// Settle returns held with the versions that pods have begun to serve. A pod counts only once it is ready,
// so an owner can still replace files that do not load.
func Settle(held Held, revisions []Revision) Held {
	next, groups := Held{}, map[string]origin.Versions{}
	for _, r := range revisions {
		if r.Group != "" {
			groups[r.Group] = add(groups[r.Group], origin.ParseVersions(held[r.Key]))
		}
	}
	for _, r := range revisions {
		versions := add(origin.ParseVersions(held[r.Key]), groups[r.Group])
		for _, pod := range readyByAge(r.Pods) {
			versions = add(versions, Reported(&pod))
		}
		if len(versions) > 0 {
			next[r.Key] = versions.String()
		}
		if r.Group != "" {
			groups[r.Group] = add(groups[r.Group], versions)
		}
	}
	for _, r := range revisions { // A revision that came earlier may have learnt nothing of its own.
		if versions := add(origin.ParseVersions(next[r.Key]), groups[r.Group]); len(versions) > 0 {
			next[r.Key] = versions.String()
		}
	}
	// Keys that no revision has are dropped only when something new is held. Until then their
	// revision may be one that a restore has yet to bring back.
	for key, versions := range next {
		if held[key] != versions {
			return next
		}
	}
	return held
}

// Carry returns held with the versions of one key under another too. The signers are left out, since
// the later revision may check by other rules.
func (held Held) Carry(from, to string) Held {
	versions := slices.DeleteFunc(origin.ParseVersions(held[from]), func(s origin.Source) bool { return s.Version == "" })
	if len(versions) == 0 {
		return held
	}
	for i := range versions {
		versions[i].Signer = ""
	}
	next := maps.Clone(held)
	next[to] = versions.String()
	return next
}

// readyByAge returns the ready pods, oldest first.
func readyByAge(pods []corev1.Pod) []corev1.Pod {
	ready := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return podhealth.Summarize([]corev1.Pod{pod}).Ready == 0 })
	slices.SortFunc(ready, func(a, b corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return ready
}

// Mismatch returns the source of which a pod has another version than its revision, or nil. That happens
// when a source moves while the first pods start.
func (held Held) Mismatch(pod *corev1.Pod) *origin.Source {
	if pod.DeletionTimestamp != nil || pod.Labels[KeyLabel] == "" {
		return nil
	}
	versions := origin.ParseVersions(held[pod.Labels[KeyLabel]])
	for _, s := range Reported(pod) {
		if wanted := versions.Of(s.ID); wanted != "" && s.Version != "" && s.Version != wanted {
			return &s
		}
	}
	return nil
}
