// Package modelcache is what the local model cache's manager, its agents and the controllers of
// services agree on: where a copy is, which nodes have it, and which cache a service uses.
package modelcache

import (
	"regexp"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
)

const (
	// Label is on a cache's volumes and Jobs, and on every pod that mounts one. Its value is a Copy's ID.
	Label = "berth.serving.kserve.io/cache"
	// NodeLabelPrefix starts the labels that say which whole copies a node has.
	NodeLabelPrefix = "cache.berth.serving.kserve.io/"
	// NodeLabelValue is the value of those labels.
	NodeLabelValue = "whole"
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
func CopyOf(namespace, uri string) Copy {
	key := digest.Bytes([]byte(uri))
	if namespace != "" {
		key += "-" + namespace
	}
	return Copy(key)
}

var copyName = regexp.MustCompile(`^[0-9a-f]{16}(-[a-z0-9-]{1,63})?$`)

// IsValid reports whether CopyOf could have returned c.
func (c Copy) IsValid() bool { return copyName.MatchString(string(c)) }

// ID is the folder's name, cut to fit a label.
func (c Copy) ID() string { return names.Label(string(c), "") }

// NodeLabel is the label of the nodes on which the copy is whole.
func (c Copy) NodeLabel() string { return NodeLabelPrefix + c.ID() }

// JobNode returns a node's name, cut to fit a label.
func JobNode(node string) string { return names.Label(node, "") }

// SizeLimit returns the largest modelSize of the entries that share a copy, or zero if there is none.
func SizeLimit(entries []v1alpha1.LocalModelInfo, namespace, uri string) (bytes int64) {
	for _, e := range entries {
		if e.Namespace == namespace && e.SourceModelURI == uri && e.ModelSize != nil {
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
