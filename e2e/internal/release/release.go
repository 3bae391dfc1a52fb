// Package release builds what Berth publishes: programs, images, chart packages and plain manifests.
package release

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/progress"
)

const (
	// DefaultRegistry is the one that the charts name.
	DefaultRegistry = "ghcr.io/berth-serving"
	// Umbrella is the chart that holds the others.
	Umbrella = "berth"
	// plugin is the one program that runs on the user's machine, and so has no image.
	plugin = "kubectl-berth"
)

// A Component is released alone, under a version of its own.
type Component struct {
	Name, Version string
	// Program and Chart are folders in the checkout. Either may be empty.
	Program image.Program
	Chart   string
}

// HasImage reports whether the component runs in a cluster.
func (c Component) HasImage() bool { return c.Program != "" && c.Name != plugin }

// Options say what to build. The zero value of each but Platforms has a default.
type Options struct {
	// Registry comes before each image's name.
	Registry string
	// Tag takes the place of each version in versions.yaml, for programs and images.
	Tag string
	// Components are keys of versions.yaml. None means all.
	Components []string
	// Platforms are such as linux/arm64. An architecture alone is on Linux.
	Platforms []string
}

// A Release is some components of a checkout.
type Release struct {
	Components []Component

	source    checkout.Checkout
	registry  string
	platforms []v1.Platform
	report    progress.Func
}

// New checks the options against the checkout.
func New(source checkout.Checkout, opts Options, report progress.Func) (*Release, error) {
	r := &Release{source: source, report: report, registry: cmp.Or(strings.TrimRight(strings.TrimSpace(opts.Registry), "/"), DefaultRegistry)}
	for _, text := range words(opts.Platforms) {
		system, arch, found := strings.Cut(text, "/")
		if !found {
			system, arch = "linux", text
		}
		r.platforms = append(r.platforms, v1.Platform{OS: system, Architecture: arch})
	}
	versions, err := readVersions(source)
	if err != nil {
		return nil, err
	}
	all, names := slices.Sorted(maps.Keys(versions)), words(opts.Components)
	if len(names) == 0 {
		names = all
	}
	for _, name := range names {
		if versions[name] == "" {
			return nil, fmt.Errorf("there is no component %q: versions.yaml has %s", name, strings.Join(all, ", "))
		}
		r.Components = append(r.Components, locate(source, name, cmp.Or(strings.TrimSpace(opts.Tag), versions[name])))
	}
	return r, nil
}

// words splits lists that were typed with commas, spaces or both.
func words(lists []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
}

func readVersions(source checkout.Checkout) (versions map[string]string, _ error) {
	text, err := os.ReadFile(source.Path("versions.yaml"))
	if err != nil {
		return nil, err
	}
	if err := yaml.UnmarshalStrict(text, &versions); err != nil {
		return nil, fmt.Errorf("reading versions.yaml: %w", err)
	}
	return versions, nil
}

func locate(source checkout.Checkout, name, version string) Component {
	first := func(dirs ...string) string {
		for _, dir := range dirs {
			if _, err := os.Stat(source.Path(dir)); err == nil {
				return dir
			}
		}
		return ""
	}
	return Component{Name: name, Version: version, Program: image.Program(first("cmd/"+name, "e2e/examples/"+name)), Chart: first("charts/" + name)}
}
