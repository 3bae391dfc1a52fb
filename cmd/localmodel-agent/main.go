// Command localmodel-agent keeps a node's cached models whole.
package main

import (
	"context"
	"errors"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/berth-serving/berth/controllers/localmodel/agent"
	"github.com/berth-serving/berth/internal/operator/program"
)

func main() {
	var opts agent.Options
	cmd := program.Command(agent.Name, "Keeps the cached models of the node NODE_NAME whole", func(ctx context.Context, cfg *rest.Config) error {
		if opts.Node = strings.TrimSpace(os.Getenv("NODE_NAME")); opts.Node == "" {
			return errors.New("set NODE_NAME to the name of this node")
		}
		opts.HostPath = path.Clean(strings.TrimSpace(opts.HostPath))
		return agent.Run(ctx, cfg, opts)
	})
	cmd.PersistentFlags().StringVar(&opts.Root, "root", "/mnt/models", "Where this container sees the cache's folder.")
	cmd.Flags().StringVar(&opts.HostPath, "host-path", "/models", "Where the node has that folder. It must be the path of the node group's volume.")
	cmd.Flags().StringVar(&opts.ProbeAddr, "health-probe-addr", ":8081", "Address of /healthz and /readyz.")
	opts.Metrics.Bind(cmd.Flags())
	cmd.AddCommand(&cobra.Command{
		Use:   "prepare",
		Short: "Give the cache's folder to the agent's user; this needs CAP_CHOWN",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return agent.Prepare(opts.Root) },
	})
	program.Main(cmd)
}
