// Package apikey is the form of the gateway's keys. A key names its APIKey, so a hash that someone
// copies into another namespace opens nothing.
package apikey

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const prefix = "berth"

// New returns a key for the APIKey of the given name.
func New(key types.NamespacedName) string {
	return strings.Join([]string{prefix, key.Namespace, key.Name, rand.Text() + rand.Text()}, "_")
}

// Parse returns the name of a key's APIKey, and whether text has the form of a key.
func Parse(text string) (_ types.NamespacedName, isKey bool) {
	parts := strings.SplitN(text, "_", 4) // No name in Kubernetes has an underscore.
	if len(parts) < 4 || parts[0] != prefix {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: parts[1], Name: parts[2]}, true
}

// Hash is what an APIKey stores. A key is random, so a slow hash would add nothing.
func Hash(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}
