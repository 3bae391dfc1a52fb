// Package adapters stands in front of a language model's server. It loads LoRA adapters into it while it
// runs, lets a request pick one by its name whatever the server wants, and keeps callers from the paths that change them.
package adapters

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
)

// Config describes the server and its adapters.
type Config struct {
	Engine v1alpha2.EngineAdapters
	// Base is the model's name. Each adapter also answers to its name with Prefix before it.
	Base, Prefix string
	// AtStart names those that the server has loaded by itself, in order.
	AtStart []string
}

// A version is one source of an adapter that the server has.
type version struct {
	id    string
	index int
	// requests counts those that use it. None is added once it has left the table.
	requests sync.WaitGroup
}

// A table has the version that each adapter's requests get. It is safe for concurrent use.
type table struct {
	mu      sync.Mutex
	serving map[string]*version
}

func newTable(atStart []string) *table {
	t := &table{serving: map[string]*version{}}
	for i, name := range atStart {
		t.serving[name] = &version{id: sidecarapi.AdapterID(name, ""), index: i}
	}
	return t
}

// use returns an adapter's version, which then counts one more request, or nil.
func (t *table) use(name string) *version {
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.serving[name]
	if v != nil {
		v.requests.Add(1)
	}
	return v
}

// replace gives an adapter another version, or with an empty ID none. It returns once the last has no request.
func (t *table) replace(ctx context.Context, name, id string) error {
	t.mu.Lock()
	last := t.serving[name]
	if last != nil && last.id == id {
		t.mu.Unlock()
		return nil
	}
	if delete(t.serving, name); id != "" {
		t.serving[name] = &version{id: id}
	}
	t.mu.Unlock()
	if last == nil {
		return nil
	}
	idle := make(chan struct{})
	go func() {
		last.requests.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// names maps the ID of each version to its adapter's name.
func (t *table) names() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := make(map[string]string, len(t.serving))
	for name, v := range t.serving {
		names[v.id] = name
	}
	return names
}

// isClosed reports whether a path could lead to the server's own API for adapters, however a server reads it.
func (c Config) isClosed(path string) bool {
	live := c.Engine.Live
	return live != nil && slices.ContainsFunc(append([]string{live.LoadPath, live.UnloadPath}, live.ClosedPaths...), func(closed string) bool {
		return strings.Contains(strings.ToLower(path), closed[strings.LastIndexByte(closed, '/')+1:])
	})
}
