// Command activator wakes sleeping models on a request, scales them on requests, and splits a canary's traffic.
package main

import (
	"context"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/berth-serving/berth/internal/dataplane/activator"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/program"
)

func main() {
	var namespaces []string
	opts := activator.DefaultOptions()
	opts.Namespace, opts.Address = strings.TrimSpace(os.Getenv("POD_NAMESPACE")), strings.TrimSpace(os.Getenv("POD_IP"))
	cmd := program.Command(activator.Name, "Holds requests while a model wakes, and scales it on its requests", func(ctx context.Context, cfg *rest.Config) (err error) {
		if opts.WatchNamespaces, err = manager.ParseNamespaces(namespaces, opts.Namespace); err != nil {
			return err
		}
		if os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(opts.MemoryLimit / 10 * 9)
		}
		return activator.Run(ctx, cfg, opts)
	})
	bind(cmd.Flags(), &opts)
	cmd.PersistentFlags().StringSliceVar(&namespaces, "watch-namespaces", nil, "Serve only these namespaces (default all).")

	back := activator.HandBack{Namespace: opts.Namespace}
	handBack := program.Command("hand-back", "Wakes every model, and sends callers straight to its pods", func(ctx context.Context, cfg *rest.Config) (err error) {
		if back.WatchNamespaces, err = manager.ParseNamespaces(namespaces, opts.Namespace); err != nil {
			return err
		}
		return back.Run(ctx, cfg)
	})
	handBack.Flags().StringVar(&back.Service, "service", "berth-activator", "The Service of the activator's replicas, which is deleted.")
	handBack.Flags().DurationVar(&back.WakeTimeout, "patience", 2*time.Minute, "How long to wait for the models to start.")
	cmd.AddCommand(handBack)
	program.Main(cmd)
}

func bind(flags *pflag.FlagSet, o *activator.Options) {
	o.Metrics.Bind(flags)
	flags.StringVar(&o.ProbeAddr, "health-probe-addr", o.ProbeAddr, "Address of /healthz and /readyz.")
	flags.IntVar(&o.PeerPort, "peer-port", o.PeerPort, "Port on which the replicas talk to each other.")
	flags.Int32Var(&o.FirstPort, "first-port", o.FirstPort, "First of the ports that are given to Services.")
	flags.Int32Var(&o.LastPort, "last-port", o.LastPort, "Last of those ports.")
	flags.DurationVar(&o.IdleTimeout, "idle-timeout", o.IdleTimeout, "Time without a request after which a model sleeps, unless it says otherwise.")
	flags.DurationVar(&o.WakeTimeout, "wake-timeout", o.WakeTimeout, "Longest time that a request is held, unless its model says otherwise.")
	flags.IntVar(&o.MaxHeld, "max-held", o.MaxHeld, "Most requests that this replica holds for one Service.")
	flags.IntVar(&o.MaxHeldTotal, "max-held-total", o.MaxHeldTotal, "Most requests that this replica holds in all.")
	flags.Int64Var(&o.MemoryLimit, "memory-limit", o.MemoryLimit, "The container's memory limit in bytes, which bounds the connections and requests under way.")
	flags.DurationVar(&o.ScaleDownDelay, "scale-down-delay", o.ScaleDownDelay, "How long the load must have been lower before a pod is taken away.")
	flags.DurationVar(&o.DrainPeriod, "drain-period", o.DrainPeriod, "After SIGTERM, serve until this passes without a request. A service's first sleep waits as long.")
}
