// Command berth-dev builds Berth's releases and runs its demo. The Makefile calls it.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/e2e/internal/cluster"
	"github.com/berth-serving/berth/e2e/internal/demo"
	"github.com/berth-serving/berth/e2e/internal/progress"
)

func main() {
	root := &cobra.Command{Use: "berth-dev", Short: "Build Berth's releases and run its demo", SilenceUsage: true, SilenceErrors: true}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(
		imagesCommand(),
		distCommand(),
		clusterCommand("demo", "Start a cluster, install Berth and get a prediction", cluster.Demo,
			func(ctx context.Context, c *cluster.Cluster) error { return demo.Run(ctx, c, os.Stdout) }),
		clusterCommand("demo-down", "Remove the demo's cluster", cluster.Demo, down),
		clusterCommand("e2e-down", "Remove a cluster that the end-to-end tests left", cluster.Tests, down),
	)

	ctx, stop := cluster.UntilInterrupted()
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func clusterCommand(use, short, clusterName string, run func(context.Context, *cluster.Cluster) error) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := cluster.Open(clusterName, progress.To(os.Stdout))
			if err != nil {
				return err
			}
			return c.WhileLocked(func() error { return run(cmd.Context(), c) })
		},
	}
}

func down(ctx context.Context, c *cluster.Cluster) error {
	if !c.Exists() {
		c.Report("There is no cluster to remove")
	}
	return c.Down(ctx)
}
