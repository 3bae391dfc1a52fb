// Command llm-gateway is one address for every language model, with keys, limits, usage and cache-aware routing.
package main

import (
	"context"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/berth-serving/berth/internal/dataplane/gateway"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/program"
)

func main() {
	var namespaces []string
	opts := gateway.DefaultOptions()
	opts.Namespace, opts.Address, opts.StoreURL = strings.TrimSpace(os.Getenv("POD_NAMESPACE")), strings.TrimSpace(os.Getenv("POD_IP")), os.Getenv("STORE_URL")
	cmd := program.Command(gateway.Name, "Serves every language model at one address, to callers with a key", func(ctx context.Context, cfg *rest.Config) (err error) {
		if opts.WatchNamespaces, err = manager.ParseNamespaces(namespaces, opts.Namespace); err != nil {
			return err
		}
		if os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(opts.MemoryLimit / 10 * 8)
		}
		return gateway.Run(ctx, cfg, opts)
	})
	bind(cmd.Flags(), &opts)
	cmd.Flags().StringSliceVar(&namespaces, "watch-namespaces", nil, "Serve only the models and callers of these namespaces (default all).")
	program.Main(cmd)
}

func bind(flags *pflag.FlagSet, o *gateway.Options) {
	o.Metrics.Bind(flags)
	flags.StringVar(&o.ProbeAddr, "health-probe-addr", o.ProbeAddr, "Address of /healthz and /readyz.")
	flags.BoolVar(&o.UpgradeCRDs, "upgrade-crds", o.UpgradeCRDs, "Create the gateway's CRDs, and replace those of an earlier version.")
	flags.StringVar(&o.Host, "host", o.Host, "Address on which to take callers (default all).")
	flags.IntVar(&o.Port, "port", o.Port, "Port for callers.")
	flags.IntVar(&o.PeerPort, "peer-port", o.PeerPort, "Port on which the replicas share their counts.")
	flags.StringVar(&o.CertDir, "cert-dir", o.CertDir, "Folder with tls.crt and tls.key. With it, callers must use HTTPS.")
	flags.StringVar(&o.Audience, "audience", o.Audience, "Audience of the ServiceAccount tokens that count as keys. If empty, none does.")
	flags.StringVar(&o.SaltSecret, "salt-secret", o.SaltSecret, "Secret from which each namespace's cache_salt is derived. It is made if it is missing.")
	flags.BoolVar(&o.MediaURLs, "allow-media-urls", o.MediaURLs, "Let requests have URLs of images, sound and video, which the engine then fetches.")
	flags.Int64Var(&o.MaxBody, "max-body", o.MaxBody, "Largest request, in bytes.")
	flags.Int64Var(&o.MemoryLimit, "memory-limit", o.MemoryLimit, "The container's memory limit in bytes, which bounds the connections and requests under way.")
	flags.IntVar(&o.Balance.MaxPerPod, "max-per-pod", o.Balance.MaxPerPod, "Most requests from this replica to a pod whose engine does not report its queue.")
	flags.IntVar(&o.Balance.MaxQueued, "max-queued", o.Balance.MaxQueued, "Most requests that wait in this replica for one service.")
	flags.DurationVar(&o.Balance.QueueTimeout, "queue-timeout", o.Balance.QueueTimeout, "Longest time that a request waits for room on a pod.")
	flags.BoolVar(&o.StrictStore, "strict-store", o.StrictStore, "While the server at STORE_URL is down, refuse requests that have a limit instead of counting in memory.")
	flags.DurationVar(&o.ReportInterval, "report-interval", o.ReportInterval, "How often usage is written to UsageReports.")
	flags.IntVar(&o.ReportDays, "report-days", o.ReportDays, "How many days a UsageReport is kept.")
	flags.DurationVar(&o.DrainPeriod, "drain-period", o.DrainPeriod, "After SIGTERM, serve until this passes without a request.")
}
