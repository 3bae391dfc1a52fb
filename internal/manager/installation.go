package manager

import (
	"cmp"

	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/internal/settings"
)

// InstallationOf returns what a manager in namespace makes of its arguments and environment.
// Flags that this version lacks are skipped.
func InstallationOf(def Definition, namespace string, args []string, env map[string]string) (settings.Installation, error) {
	var opts Options
	flags := pflag.NewFlagSet(def.Name, pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	opts.bind(flags, def)
	err := flags.Parse(args)
	opts.Installation.Namespace = namespace
	opts.Installation.KnativeNamespace = cmp.Or(env["KNATIVE_CONFIG_AUTOSCALER_NAMESPACE"], env["SYSTEM_NAMESPACE"], "knative-serving")
	opts.Installation.ClusterDomain = clusterDomain(env["CLUSTER_DOMAIN"], "")
	return opts.Installation, err
}

// HeldByKServe reports whether one of KServe's managers is renewing a lease.
func HeldByKServe(lease coordinationv1.LeaseSpec) bool {
	return isKServe(ptr.Deref(lease.HolderIdentity, "")) && isCurrent(lease)
}
