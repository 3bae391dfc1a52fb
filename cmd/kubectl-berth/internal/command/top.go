package command

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/top"
	"github.com/berth-serving/berth/internal/operator/failure"
)

func (s *session) top() *cobra.Command {
	var watch bool
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show each model's replicas, GPUs, requests, errors, latency, queue and tokens",
		Long: "Reads the counters of the models' servers, the gateway and the activator through forwarded ports, and needs no Prometheus.\n" +
			"On a terminal it goes on until you interrupt it.",
		Example: "  kubectl berth top -A\n  kubectl berth top --interval 30s -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if interval < time.Second {
				return errors.New("--interval must be at least 1s")
			}
			if !cmd.Flags().Changed("watch") {
				watch = s.out.Interactive && s.format == ""
			}
			if err := s.showTraffic(cmd.Context(), interval, watch); !watch || cmd.Context().Err() == nil {
				return err
			}
			return nil // An interrupt is the usual way to end it.
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Show a new table after each interval. This is the default on a terminal")
	cmd.Flags().DurationVar(&interval, "interval", 3*time.Second, "The time over which rates are measured")
	return s.withAllNamespaces(cmd)
}

func (s *session) showTraffic(ctx context.Context, interval time.Duration, watch bool) error {
	c, namespace, err := s.connect(writes) // It changes nothing, but forwarding a port may be a POST.
	if err != nil {
		return err
	}
	last, err := top.Take(ctx, c, namespace, s.home)
	if err != nil {
		return err
	}
	if len(last.Since(last).Rows) == 0 && !watch && s.format == "" {
		s.nothing("No models found", namespace)
		return nil
	}
	for show := frames[*top.Table](s); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
		next, err := top.Take(ctx, c, namespace, s.home)
		if watch && failure.IsOutage(err) && ctx.Err() == nil {
			s.warn(err.Error() + "; trying again")
			continue
		} else if err != nil {
			return err
		}
		if show(next.Since(last)); !watch {
			return nil
		}
		last = next
	}
}
