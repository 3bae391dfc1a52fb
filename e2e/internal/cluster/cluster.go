// Package cluster gives the demo and the tests a real Kubernetes cluster, from whichever provider
// can run one. A cluster has a name and a folder, by which a later process can reuse or remove it.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/cluster/existing"
	"github.com/berth-serving/berth/e2e/internal/cluster/kind"
	"github.com/berth-serving/berth/e2e/internal/cluster/namespaces"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/progress"
)

// Provider is one way to get a cluster.
type Provider interface {
	// Up makes the cluster ready for pods and writes its kubeconfig. It reuses one that is running.
	Up(ctx context.Context) error
	// Load makes an image available to every node under the given tag.
	Load(ctx context.Context, tag name.Tag, img v1.Image) error
	// Down undoes Up, however far that got and in whichever process it ran.
	Down(ctx context.Context) error
}

// The names of the clusters. They can run side by side.
const (
	Demo  = "demo"
	Tests = "e2e"
)

// Cluster is a cluster that may or may not be running.
type Cluster struct {
	Source checkout.Checkout
	Report progress.Func

	name   string
	dir    string
	choice choice // Zero if there is no such cluster.
}

// Open finds the state of the named cluster. It starts nothing.
func Open(clusterName string, report progress.Func) (*Cluster, error) {
	source, err := checkout.Find()
	if err != nil {
		return nil, err
	}
	cache, err := checkout.CacheDir()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Source: source, Report: report, name: clusterName, dir: filepath.Join(cache, "clusters", clusterName)}
	return c, c.readChoice()
}

// Exists reports whether there is anything for Down to remove.
func (c *Cluster) Exists() bool { return c.choice.Provider != "" }

// Kubeconfig is the file that reaches this cluster and no other.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.dir, "kubeconfig") }

// Offline reports whether the nodes are unable to pull public images.
func (c *Cluster) Offline() bool { return c.choice.Provider == providerNamespaces }

// Kubectl returns the cluster's own kubectl, or else the user's.
func (c *Cluster) Kubectl() (string, error) {
	if own, err := exec.LookPath(filepath.Join(c.dir, namespaces.KubectlPath)); err == nil {
		return own, nil
	}
	return exec.LookPath("kubectl")
}

// Up starts the cluster, or reuses it. After an error, call Down.
func (c *Cluster) Up(ctx context.Context) error {
	asked, err := requested()
	if err != nil {
		return err
	}
	switch {
	case !c.Exists():
		if err := c.choose(ctx, asked); err != nil {
			return err
		}
		c.Report("Starting cluster %q with the %s provider", c.name, c.choice.Provider)
	case asked.Provider != "" && asked != c.choice:
		return fmt.Errorf("cluster %q exists with other settings (provider %s): run `bin/berth-dev %s-down` first", c.name, c.choice.Provider, c.name)
	default:
		c.Report("Reusing cluster %q of the %s provider", c.name, c.choice.Provider)
	}
	return c.provider().Up(ctx)
}

// Load makes an image available to the nodes and returns the name to run it by.
func (c *Cluster) Load(ctx context.Context, imageName string, img v1.Image) (name.Tag, error) {
	tag, err := image.ContentTag(c.Registry()+"/"+imageName, img)
	if err != nil {
		return tag, err
	}
	return tag, c.LoadAs(ctx, tag, img)
}

// LoadAs is Load under a given tag, which must be in Registry.
func (c *Cluster) LoadAs(ctx context.Context, tag name.Tag, img v1.Image) error {
	return c.provider().Load(ctx, tag, img)
}

// Registry comes before the name of each image that the nodes can run. Under localhost, a stray
// pull fails on the node instead of asking a public registry.
func (c *Cluster) Registry() string { return cmp.Or(c.choice.Registry, "localhost") }

// Down removes the cluster and its state. It carries on when ctx has ended, as after Ctrl-C.
func (c *Cluster) Down(ctx context.Context) error {
	// Another process may have started it since Open.
	if err := c.readChoice(); err != nil || !c.Exists() {
		return err
	}
	c.Report("Removing cluster %q", c.name)
	if err := c.provider().Down(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("removing cluster %q (run `bin/berth-dev %[1]s-down` to try again): %w", c.name, err)
	}
	c.choice = choice{}
	return os.RemoveAll(c.dir)
}

func (c *Cluster) provider() Provider {
	switch c.choice.Provider {
	case providerKind:
		return &kind.Provider{Name: "berth-" + c.name, Kubeconfig: c.Kubeconfig()}
	case providerNamespaces:
		return &namespaces.Provider{Dir: c.dir, Kubeconfig: c.Kubeconfig(), StrictOwnership: c.name == Tests, Source: c.Source, Report: c.Report}
	default:
		return &existing.Provider{Context: c.choice.Context, Kubeconfig: c.Kubeconfig()}
	}
}

func (c *Cluster) choiceFile() string { return filepath.Join(c.dir, "provider.json") }

func (c *Cluster) choose(ctx context.Context, asked choice) error {
	chosen, err := resolve(ctx, asked, candidates)
	if err != nil {
		return err
	}
	text, err := json.Marshal(chosen)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	c.choice = chosen
	return os.WriteFile(c.choiceFile(), text, 0o600)
}

func (c *Cluster) readChoice() error {
	c.choice = choice{}
	text, err := os.ReadFile(c.choiceFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &c.choice); err != nil {
		return fmt.Errorf("reading %s: %w", c.choiceFile(), err)
	}
	return nil
}
