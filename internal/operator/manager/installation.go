package manager

import (
	"cmp"
	"net/http"

	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/internal/operator/settings"
)

// InstallationOf returns what a manager in namespace makes of its arguments and environment.
// Flags that this version lacks are skipped.
func InstallationOf(def Definition, namespace string, args []string, getenv func(string) string) (settings.Installation, error) {
	var opts Options
	flags := pflag.NewFlagSet(def.Name, pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	opts.bind(flags, def)
	err := flags.Parse(args)
	opts.locate(namespace, getenv, "")
	return opts.Installation, err
}

func (o *Options) locate(namespace string, getenv func(string) string, resolvConf string) {
	o.Installation.Namespace = namespace
	o.Installation.KnativeNamespace = cmp.Or(getenv("KNATIVE_CONFIG_AUTOSCALER_NAMESPACE"), getenv("SYSTEM_NAMESPACE"), "knative-serving")
	o.Installation.ClusterDomain = clusterDomain(getenv("CLUSTER_DOMAIN"), resolvConf)
}

// HeldByKServe reports whether one of KServe's managers is renewing a lease.
func HeldByKServe(lease coordinationv1.LeaseSpec) bool {
	return isKServe(ptr.Deref(lease.HolderIdentity, "")) && isCurrent(lease)
}

func serverVersion(cfg *rest.Config, httpClient *http.Client) (*version.Version, error) {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(cfg, httpClient)
	if err != nil {
		return nil, err
	}
	info, err := server.ServerVersion()
	if err != nil {
		return nil, err
	}
	return version.ParseGeneric(info.GitVersion)
}
