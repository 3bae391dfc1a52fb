package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/berth-serving/berth/e2e/internal/cluster/kind"
	"github.com/berth-serving/berth/e2e/internal/cluster/namespaces"
)

// The values of BERTH_PROVIDER.
const (
	providerKind       = "kind"
	providerNamespaces = "namespaces"
	providerExisting   = "existing"
)

// choice says where a cluster runs. It is saved, so that removal does not depend on the environment.
type choice struct {
	Provider string
	Context  string `json:",omitempty"`
	Registry string `json:",omitempty"`
}

// candidate is a provider that makes its own cluster, with the check for what it needs.
type candidate struct {
	provider string
	check    func(context.Context) error
}

var candidates = []candidate{{providerKind, kind.Check}, {providerNamespaces, namespaces.Check}}

// requested reads the user's choice from the environment. Provider is empty if there is none.
func requested() (choice, error) {
	c := choice{
		Provider: os.Getenv("BERTH_PROVIDER"),
		Context:  os.Getenv("BERTH_CONTEXT"),
		Registry: strings.TrimSuffix(os.Getenv("BERTH_REGISTRY"), "/"),
	}
	borrows := c.Context != "" || c.Registry != ""
	if c.Provider == "" && borrows {
		c.Provider = providerExisting
	}
	switch c.Provider {
	case "", providerKind, providerNamespaces:
		if borrows {
			return c, fmt.Errorf("BERTH_PROVIDER=%s makes its own cluster: unset it, or unset BERTH_CONTEXT and BERTH_REGISTRY", c.Provider)
		}
	case providerExisting:
		if c.Context == "" || c.Registry == "" {
			return c, errors.New("to use your own cluster, set both BERTH_CONTEXT (a context of your kubeconfig) and BERTH_REGISTRY (a repository prefix that its nodes can pull from)")
		}
		if _, err := name.NewRepository(c.Registry+"/image", name.StrictValidation); err != nil {
			return c, fmt.Errorf("BERTH_REGISTRY should look like registry.example.com/team: %w", err)
		}
	default:
		return c, fmt.Errorf("BERTH_PROVIDER is %q: use kind, namespaces or existing", c.Provider)
	}
	return c, nil
}

// resolve picks the first candidate that the user's choice allows and that can run here.
func resolve(ctx context.Context, asked choice, candidates []candidate) (choice, error) {
	if asked.Provider == providerExisting {
		return asked, nil
	}
	var obstacles strings.Builder
	for _, c := range candidates {
		if asked.Provider != "" && asked.Provider != c.provider {
			continue
		}
		err := c.check(ctx)
		if err == nil {
			return choice{Provider: c.provider}, nil
		}
		fmt.Fprintf(&obstacles, "\n  %s: %v", c.provider, err)
	}
	return asked, fmt.Errorf("no provider can run a cluster here:%s\n  %s: set BERTH_CONTEXT and BERTH_REGISTRY to use a cluster of your own",
		&obstacles, providerExisting)
}
