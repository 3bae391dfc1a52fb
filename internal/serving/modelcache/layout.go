// Package modelcache is what the local model cache's manager, its agents and the controllers of
// services agree on: where a copy is, which nodes have it, and which cache a service uses.
package modelcache

import (
	"regexp"
	"strings"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
)

const (
	// Label is on a cache's volumes and Jobs, and on every pod that mounts one. Its value is a Copy's ID.
	Label = "berth.serving.kserve.io/cache"
	// NodeLabelPrefix starts the labels that tell the scheduler of a node's copies.
	NodeLabelPrefix = "cache.berth.serving.kserve.io/"
	// Whole is such a label's value where the node has the copy.
	Whole = "whole"
	// Unavailable is its value where a pod would wait for the copy in vain.
	Unavailable = "unavailable"
	// JobNodeLabel is on a download Job. Its value is JobNode of the node that it runs on.
	JobNodeLabel = "node"

	// ModelsDir holds a node's whole copies.
	ModelsDir = "models"
	// StagingDir holds those that are being made.
	StagingDir = "staging"
)

// A Copy is the name of a model's folder on each node.
type Copy string

// CopyOf returns the folder for a source. For a cluster cache, whose namespace is empty, that is
// KServe's key. A namespace's name is added to the key, so that two tenants never share a folder.
func CopyOf(namespace, uri string) Copy { return CopyOfVersion(namespace, uri, "") }

// CopyOfVersion returns the folder for one version of a source. The version without a name has that of CopyOf.
func CopyOfVersion(namespace, uri, version string) Copy {
	if version != "" {
		uri = version + " " + uri // No source starts like this, since its scheme comes first.
	}
	key := digest.Bytes([]byte(uri))
	if namespace != "" {
		key += "-" + namespace
	}
	return Copy(key)
}

// CopyOfEntry returns the folder for an entry of a LocalModelNode.
func CopyOfEntry(e *v1alpha1.LocalModelInfo) Copy {
	return CopyOfVersion(e.Namespace, e.SourceModelURI, e.Version)
}

// Namespace returns the namespace whose cache the copy is, or "" for a cluster cache's.
func (c Copy) Namespace() string {
	_, namespace, _ := strings.Cut(string(c), "-")
	return namespace
}

var copyName = regexp.MustCompile(`^[0-9a-f]{16}(-[a-z0-9-]{1,63})?$`)

// IsValid reports whether CopyOf could have returned c.
func (c Copy) IsValid() bool { return copyName.MatchString(string(c)) }

// ID is the folder's name, cut to fit a label.
func (c Copy) ID() string { return names.Label(string(c), "") }

// NodeLabel is the key of the nodes' label for this copy.
func (c Copy) NodeLabel() string { return NodeLabelPrefix + c.ID() }

// JobNode returns a node's name, cut to fit a label.
func JobNode(node string) string { return names.Label(node, "") }

// SizeLimit returns the largest modelSize of the entries that share a copy with one, or zero if there is none.
func SizeLimit(entries []v1alpha1.LocalModelInfo, one *v1alpha1.LocalModelInfo) (bytes int64) {
	for _, e := range entries {
		if e.Namespace == one.Namespace && e.SourceModelURI == one.SourceModelURI && e.Version == one.Version && e.ModelSize != nil {
			bytes = max(bytes, e.ModelSize.Value())
		}
	}
	return bytes
}

// StatusKey is a cache's key in a LocalModelNode's status.modelStatus.
func StatusKey(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
