// Package existing borrows a cluster that the user has named, and gives it back as it was.
package existing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/berth-serving/berth/e2e/internal/kube"
)

// Provider borrows one cluster.
type Provider struct {
	// Context is a context of the user's kubeconfig.
	Context string
	// Kubeconfig is the file that Up writes, holding that context alone. It is written only after Up's check
	// has passed, so Down never cleans out a cluster that was refused.
	Kubeconfig string
}

// Up checks that the cluster runs neither Berth nor KServe, since Down will delete their CRDs.
func (p *Provider) Up(ctx context.Context) error {
	if _, err := os.Stat(p.Kubeconfig); err == nil {
		return nil
	}
	candidate := p.Kubeconfig + ".unchecked"
	if err := extractContext(p.Context, candidate); err != nil {
		return err
	}
	c, err := kube.Connect(candidate)
	if err != nil {
		return err
	}
	if err := checkUnused(ctx, c); err != nil {
		return fmt.Errorf("cannot use context %q: %w", p.Context, err)
	}
	return os.Rename(candidate, p.Kubeconfig)
}

func extractContext(contextName, file string) error {
	config, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	if err != nil {
		return err
	}
	if _, ok := config.Contexts[contextName]; !ok {
		return fmt.Errorf("your kubeconfig has no context %q: see `kubectl config get-contexts`", contextName)
	}
	config.CurrentContext = contextName
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return err
	}
	if err := clientcmdapi.FlattenConfig(config); err != nil {
		return err
	}
	return clientcmd.WriteToFile(*config, file)
}

// Load pushes an image, with the credentials that `docker login` has stored.
func (*Provider) Load(ctx context.Context, tag name.Tag, img v1.Image) error {
	if err := remote.Write(tag, img, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	return nil
}

// Down deletes what was installed. Pushed images stay in the registry.
func (p *Provider) Down(ctx context.Context) error {
	c, err := kube.Connect(p.Kubeconfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return cleanUp(ctx, c)
}
