package agent

import (
	"slices"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// A desiredCopy is a model's folder that one or more entries of the LocalModelNode ask for.
type desiredCopy struct {
	copy                modelcache.Copy
	name, uri, revision string
	version             string
	limit               int64
	// keys are the keys in status.modelStatus of the caches whose current version this is.
	keys []string
	// specHash is a short digest of the entries. It is part of each Job's name, so that an edit can be detected.
	specHash string
	// otherVersions are the node's other folders for the same source and namespace, the current one first.
	otherVersions []modelcache.Copy
}

// accepts reports whether a copy of that revision will do. An unknown revision on either side matches any.
func (d desiredCopy) accepts(revision string) bool {
	return d.revision == "" || revision == "" || revision == d.revision
}

func desiredCopies(entries []v1alpha1.LocalModelInfo) (desired []desiredCopy) {
	for _, e := range entries {
		c := modelcache.CopyOfEntry(&e)
		i := slices.IndexFunc(desired, func(d desiredCopy) bool { return d.copy == c })
		if i < 0 {
			i, desired = len(desired), append(desired, desiredCopy{
				copy: c, name: e.ModelName, uri: e.SourceModelURI, revision: e.Revision, version: e.Version,
				limit: modelcache.SizeLimit(entries, &e), otherVersions: otherVersions(entries, &e),
			})
		}
		d := &desired[i]
		sum, _ := digest.JSON([]any{d.specHash, e.ModelSize, e.LocalModelCredentials}) // these always marshal
		if d.specHash = sum[:4]; isCurrent(&e) {
			d.keys = append(d.keys, modelcache.StatusKey(e.Namespace, e.ModelName))
		}
	}
	return desired
}

func isCurrent(e *v1alpha1.LocalModelInfo) bool {
	return e.VersionState == "" || e.VersionState == v1alpha1.VersionCurrent
}

func otherVersions(entries []v1alpha1.LocalModelInfo, of *v1alpha1.LocalModelInfo) (copies []modelcache.Copy) {
	for i := range entries {
		switch e := &entries[i]; {
		case e.Namespace != of.Namespace || e.SourceModelURI != of.SourceModelURI || e.Version == of.Version:
		case isCurrent(e):
			copies = slices.Insert(copies, 0, modelcache.CopyOfEntry(e))
		default:
			copies = append(copies, modelcache.CopyOfEntry(e))
		}
	}
	return copies
}
