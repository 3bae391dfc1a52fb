// Package manager starts any of Berth's managers: flags, logging, caches, probes, metrics,
// webhook certificates, leader election and a graceful stop.
package manager

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/berth-serving/berth/internal/operator/program"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/version"
)

// Main runs the manager until it is signalled, and exits with 1 on an error.
func Main(def Definition) {
	var opts Options
	cmd := program.Command(def.Name, def.Summary, func(ctx context.Context, cfg *rest.Config) (err error) {
		opts.locate(cmp.Or(os.Getenv("POD_NAMESPACE"), "kserve"), os.Getenv, "/etc/resolv.conf")
		if opts.Namespaces, err = ParseNamespaces(opts.Namespaces, opts.Installation.Namespace); err != nil {
			return err
		}
		mgr, err := New(ctx, cfg, def, opts)
		if err != nil {
			return err
		}
		return mgr.Start(ctx)
	})
	opts.bind(cmd.Flags(), def)
	program.Main(cmd)
}

func (o *Options) bind(flags *pflag.FlagSet, def Definition) {
	o.Metrics.Bind(flags)
	flags.StringVar(&o.ProbeAddr, "health-probe-addr", ":8081", "Address of /healthz and /readyz.")
	flags.StringVar(&o.PprofAddr, "pprof-addr", "", "Address of /debug/pprof. It is off by default.")
	flags.StringVar(&o.Webhook.Host, "webhook-host", "", "Address that the admission webhooks listen on. The default is all.")
	flags.IntVar(&o.Webhook.Port, "webhook-port", 9443, "Port of the admission webhooks.")
	flags.StringVar(&o.Webhook.CertDir, "webhook-cert-dir", "",
		"Folder with tls.crt and tls.key (default $TMPDIR/k8s-webhook-server/serving-certs).")
	flags.StringVar(&o.ManageCertificate, "manage-webhook-cert", "",
		"Make and renew the webhook certificate, for the Service and webhook configurations of this `name`.")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "Reconcile only while holding the lease. Every replica serves webhooks.")
	flags.StringSliceVar(&o.KServeNamespaces, "kserve-namespaces", nil, "Do not lead while KServe's manager does in one of these namespaces.")
	flags.IntVar(&o.Workers, "workers", 16, "Resources of one kind that are reconciled at once.")
	flags.UintVar(&o.RolloutRate, "rollout-rate", 20,
		"Services a second that follow a change of an object that they share, such as a runtime. 0 is no limit.")
	flags.StringVar(&o.Installation.InitializerImage, "storage-initializer-image",
		"ghcr.io/berth-serving/storage-initializer:"+version.Version, "Default image of the container that downloads models.")
	flags.BoolVar(&o.UpgradeCRDs, "upgrade-crds", false, "Create this manager's CRDs, and replace those that are older than its own.")
	if !def.ClusterWide {
		flags.StringSliceVar((*[]string)(&o.Namespaces), "watch-namespaces", nil, "Work only in these namespaces and the manager's own. The default is all.")
	}
	if def.ConversionPath != "" {
		flags.StringVar(&o.ConvertLike, "convert-like", "",
			"Give the CRDs' conversion webhook the Service and authority of the ValidatingWebhookConfiguration of this `name`.")
	}
	if def.Flags != nil {
		def.Flags(flags, &o.Installation)
	}
}

// SidecarFlag is a Definition's Flags for a manager whose pods may have the sidecar.
func SidecarFlag(set *pflag.FlagSet, in *settings.Installation) {
	set.StringVar(&in.SidecarImage, "sidecar-image", "ghcr.io/berth-serving/sidecar:"+version.Version,
		"Default image of the container that logs, batches, and loads models and adapters.")
}
