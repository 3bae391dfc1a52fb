package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-serving/berth/e2e/internal/cluster"
)

// ShellFile is what a shell sources to work with the demo's cluster, relative to the checkout.
const ShellFile = "bin/demo.env"

// writeShellFile leaves the user's own kubeconfig alone, so other shells still point where they did.
func writeShellFile(ctx context.Context, c *cluster.Cluster, file string) error {
	c.Report("Building the plugin kubectl berth")
	plugin, err := c.Source.BuildPlugin(ctx)
	if err != nil {
		return err
	}
	kubectl, err := c.Kubectl()
	if err != nil {
		prefix, err := c.Source.Conda(ctx, "kubectl", "kubernetes-client=1.34.3")
		if err != nil {
			return fmt.Errorf("the tutorials need kubectl (https://kubernetes.io/docs/tasks/tools/): %w", err)
		}
		kubectl = filepath.Join(prefix, "bin", "kubectl")
	}
	text := fmt.Sprintf("export KUBECONFIG=%s\nexport PATH=%s:%s:\"$PATH\"\n",
		shellescape.Quote(c.Kubeconfig()), shellescape.Quote(filepath.Dir(plugin)), shellescape.Quote(filepath.Dir(kubectl)))
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(text), 0o644)
}
