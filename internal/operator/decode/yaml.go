package decode

import (
	"fmt"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// Limits on a document of no fixed schema, such as an endpoint picker's config. Such documents end
// up in an argument or an annotation, which could hold little more.
const (
	maxDocument = 256 << 10
	maxDepth    = 64
)

var errDocumentTooLarge = fmt.Errorf("may have at most %d bytes and %d levels, with its aliases written out", maxDocument, maxDepth)

// YAML decodes a tenant's text into target. It refuses one that is past the limits, which a short
// text can be, since an alias may repeat a large value.
func YAML(text string, target any) error {
	if err := checkDocument([]byte(text)); err != nil {
		return err
	}
	return yaml.Unmarshal([]byte(text), target)
}

// checkDocument takes YAML, and so JSON too.
func checkDocument(text []byte) error {
	var root yamlnode.Node
	if len(text) > maxDocument {
		return errDocumentTooLarge
	}
	if err := yamlnode.Unmarshal(text, &root); err != nil {
		return err
	}
	if room := maxDocument; !fitsIn(&root, &room, 0) {
		return errDocumentTooLarge
	}
	return nil
}

// fitsIn takes the size of node from room, and stops as soon as there is none.
func fitsIn(node *yamlnode.Node, room *int, depth int) bool {
	if *room -= 1 + len(node.Value); *room < 0 || depth > maxDepth {
		return false
	}
	if node.Alias != nil {
		return fitsIn(node.Alias, room, depth+1)
	}
	for _, child := range node.Content {
		if !fitsIn(child, room, depth+1) {
			return false
		}
	}
	return true
}
