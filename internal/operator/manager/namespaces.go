package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// Namespaces are those that a manager is limited to. None means the whole cluster.
type Namespaces []string

// ParseNamespaces reads the values of --watch-namespaces. A limit always includes the manager's
// own namespace, which has its settings and presets.
func ParseNamespaces(given []string, own string) (all Namespaces, _ error) {
	for _, name := range given {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
			return nil, fmt.Errorf("--watch-namespaces: %q is not the name of a namespace; separate names with commas", name)
		}
		all = append(all, name, own)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// IsLimited reports whether the manager must leave the rest of the cluster alone.
func (n Namespaces) IsLimited() bool { return len(n) > 0 }

// Has reports whether the manager may read in a namespace.
func (n Namespaces) Has(name string) bool { return !n.IsLimited() || slices.Contains(n, name) }

// CacheConfig is for cache.Options.DefaultNamespaces.
func (n Namespaces) CacheConfig() map[string]cache.Config {
	if !n.IsLimited() {
		return nil
	}
	config := map[string]cache.Config{}
	for _, name := range n {
		config[name] = cache.Config{}
	}
	return config
}

// probe returns the HTTP client for a cache, and a function that finds the namespace of one of that
// cache's ListerWatchers. controller-runtime does not pass the namespace to NewInformer. So the function
// starts a list, and the client records that request's path instead of sending it.
func (n Namespaces) probe(c *http.Client) (*http.Client, func(toolscache.ListerWatcher) string) {
	if !n.IsLimited() {
		return c, func(toolscache.ListerWatcher) string { return metav1.NamespaceAll }
	}
	return &http.Client{Transport: prober{c.Transport}, Timeout: c.Timeout}, func(lw toolscache.ListerWatcher) string {
		var path string
		_, _ = toolscache.ToListerWatcherWithContext(lw).ListWithContext(context.WithValue(context.Background(), prober{}, &path), metav1.ListOptions{})
		_, below, _ := strings.Cut(path, "/namespaces/")
		namespace, _, _ := strings.Cut(below, "/")
		return namespace
	}
}

type prober struct{ next http.RoundTripper }

func (p prober) RoundTrip(req *http.Request) (*http.Response, error) {
	if path, probing := req.Context().Value(prober{}).(*string); probing {
		*path = req.URL.Path
		return nil, errors.New("this request was only a probe")
	}
	return p.next.RoundTrip(req)
}
