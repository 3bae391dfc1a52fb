package catalog

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"slices"
	"time"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/apikey"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/dataplane/gateway/limits"
)

// A Caller is who has made a request.
type Caller struct {
	Namespace string
	// Name is that of its APIKey, or serviceaccount/<name>.
	Name string
	// Key is nil for a ServiceAccount.
	Key *berthv1alpha1.APIKeySpec
}

// Errors of Authenticate. Only the holder of a key learns more than the first.
var (
	ErrUnknownKey = errors.New("the key is not valid")
	ErrExpiredKey = errors.New("the key has expired")
	ErrRevokedKey = errors.New("the key has been revoked")
)

// Authenticate returns the caller who has a key.
func (c *Catalog) Authenticate(key string, now time.Time) (Caller, error) {
	name, _ := apikey.Parse(key)
	c.mu.RLock()
	stored := c.keys[name.Namespace][name.Name]
	c.mu.RUnlock()
	hash := []byte(apikey.Hash(key))
	matches := func(other string) bool { return subtle.ConstantTimeCompare(hash, []byte(other)) == 1 }
	if stored == nil {
		return Caller{}, ErrUnknownKey
	}
	spec := &stored.Spec
	isPrevious := !matches(spec.Hash)
	switch {
	case isPrevious && (spec.Previous == nil || !matches(spec.Previous.Hash)):
		return Caller{}, ErrUnknownKey
	case spec.Revoked || stored.DeletionTimestamp != nil:
		return Caller{}, ErrRevokedKey
	case (spec.ExpiresAt != nil && !now.Before(spec.ExpiresAt.Time)) || (isPrevious && !now.Before(spec.Previous.ExpiresAt.Time)):
		return Caller{}, ErrExpiredKey
	}
	return Caller{Namespace: name.Namespace, Name: name.Name, Key: spec}, nil
}

// Find returns the model that a caller means by a name, or nil if there is none that it may use.
// A plain name is always of the caller's own namespace.
func (c *Catalog) Find(caller Caller, name string) *Model {
	owner, plain, qualified := offer.Unqualify(name)
	if !qualified {
		owner, plain = caller.Namespace, name
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if n := c.offered[owner]; n != nil && n.models[plain] != nil && c.allows(caller, n.models[plain]) {
		return n.models[plain]
	}
	return nil
}

// List returns the models that a caller may use, in the order of the names that it calls them by.
func (c *Catalog) List(caller Caller) (all []*Model) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name, n := range c.offered {
		if name != caller.Namespace && c.grants[name] == nil {
			continue
		}
		for _, m := range n.models {
			if c.allows(caller, m) {
				all = append(all, m)
			}
		}
	}
	slices.SortFunc(all, func(a, b *Model) int { return cmp.Compare(a.NameFor(caller), b.NameFor(caller)) })
	return all
}

// NameFor returns the shortest name by which a caller reaches the model.
func (m *Model) NameFor(caller Caller) string {
	if m.Namespace == caller.Namespace {
		return m.Name
	}
	return m.Qualified
}

func (c *Catalog) allows(caller Caller, m *Model) bool {
	if key := caller.Key; key != nil && len(key.Models) > 0 && !slices.Contains(key.Models, m.NameFor(caller)) && !slices.Contains(key.Models, m.Qualified) {
		return false
	}
	if m.Namespace == caller.Namespace {
		return true
	}
	for _, grant := range c.grants[m.Namespace] {
		if to := grant.Spec.Namespaces; slices.Contains(grant.Spec.Models, m.Name) && (slices.Contains(to, caller.Namespace) || slices.Contains(to, berthv1alpha1.AllNamespaces)) {
			return true
		}
	}
	return false
}

// Bounds returns the limits of a namespace: the lowest of its own and of the administrator's.
func (c *Catalog) Bounds(namespace string) limits.Bounds {
	c.mu.RLock()
	defer c.mu.RUnlock()
	named, fallback, isNamed := limits.None, limits.None, false
	for _, limit := range c.caps[""] {
		if len(limit.Spec.Namespaces) == 0 {
			fallback = fallback.Lower(limit.Spec.Limits)
		} else if slices.Contains(limit.Spec.Namespaces, namespace) {
			named, isNamed = named.Lower(limit.Spec.Limits), true
		}
	}
	bounds := fallback
	if isNamed {
		bounds = named
	}
	for _, limit := range c.limits[namespace] {
		bounds = bounds.Lower(limit.Spec.Limits)
	}
	return bounds
}
