package command

import (
	"context"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/copies"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// cacheInterval is a little shorter than the time between two reports of an agent.
const cacheInterval = 2 * time.Second

var cacheKinds = []kinds.Kind{kinds.NamespaceCache, kinds.Cache}

func (s *session) cache() *cobra.Command {
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "cache [[KIND/]NAME]",
		Short: "Show the cached models of each node, with the progress of downloads",
		Long:  "Shows each node's copies of the cluster's caches and the namespace's, or of one cache.",

		Example:           "  kubectl berth cache -A\n  kubectl berth cache qwen --watch --timeout 1h",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: s.completeNames(cacheKinds...),
		RunE: func(cmd *cobra.Command, args []string) error {
			return within(cmd.Context(), timeout, func(ctx context.Context) error { return s.showCopies(ctx, args, watch) })
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Show each change until no cache is downloading, refreshing or failing")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "Give up after this long, such as 10m. 0 means never")
	return s.withAllNamespaces(cmd)
}

func (s *session) showCopies(ctx context.Context, args []string, watch bool) error {
	c, namespace, err := s.connect(reads)
	if err != nil {
		return err
	}
	table, err := s.readCopies(ctx, c, namespace, args)
	if err != nil {
		return err
	}
	if len(table.Rows) == 0 && table.Settled && s.format == "" {
		s.nothing("No caches found", namespace)
		return nil
	}
	show := frames[*copies.Table](s)
	if !watch {
		s.show(table, table.Print)
		return nil
	}
	for show(table); !table.Settled; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(cacheInterval):
		}
		switch next, err := s.readCopies(ctx, c, namespace, args); {
		case failure.IsOutage(err) && ctx.Err() == nil:
			s.warn(err.Error() + "; trying again")
		case err != nil:
			return err
		case !reflect.DeepEqual(table, next):
			table = next
			show(table)
		}
	}
	return nil
}

// readCopies reads the cache that args name, or else all of them.
func (s *session) readCopies(ctx context.Context, c *cluster.Cluster, namespace string, args []string) (*copies.Table, error) {
	if len(args) == 0 {
		caches, err := c.Resources(ctx, namespace, cacheKinds...)
		if err != nil {
			return nil, err
		}
		return copies.Read(ctx, c, caches)
	}
	ref, err := s.ref(args)
	if err != nil {
		return nil, err
	}
	cache, err := c.Find(ctx, namespace, ref, cacheKinds...)
	if err != nil {
		return nil, err
	}
	return copies.Read(ctx, c, []cluster.Object{cache})
}
