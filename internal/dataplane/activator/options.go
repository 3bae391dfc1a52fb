package activator

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/program"
)

// Name is the name of the program, and the field manager of its writes.
const Name = "activator"

// Options are a replica's flags and environment.
type Options struct {
	// Namespace and Address are those of this pod.
	Namespace, Address string
	// WatchNamespaces are where services are served. Empty means everywhere.
	WatchNamespaces manager.Namespaces

	Metrics   program.Metrics
	ProbeAddr string
	// TotalsAddr is where kubectl berth top reads the counts of requests.
	TotalsAddr string
	// PeerPort is where the replicas talk to each other.
	PeerPort int
	// FirstPort to LastPort are given out, one to each port of each Service.
	FirstPort, LastPort int32

	// IdleTimeout and WakeTimeout are for services that set none.
	IdleTimeout, WakeTimeout time.Duration
	// MaxHeld bounds the requests that this replica holds for one Service, and MaxHeldTotal for all.
	MaxHeld, MaxHeldTotal int
	// MemoryLimit is the container's, in bytes. It bounds the connections and the requests under way.
	MemoryLimit int64
	// ScaleDownDelay is how long the load must have been lower before a pod is taken away.
	ScaleDownDelay time.Duration
	// DrainPeriod is how long proxies may take to hear of a change. A port that is no longer published stays
	// open until this long has passed without a request. A workload also stays awake for this long after its
	// Service starts leading to the activator.
	DrainPeriod time.Duration

	// Tick is the time between two looks at the load.
	Tick time.Duration
	// Listen and Dial are the network, on which a test gives replicas and pods addresses of their own.
	Listen func(network, address string) (net.Listener, error)
	Dial   reverseproxy.Dialer
}

// DefaultOptions lack only the pod's namespace and address.
func DefaultOptions() Options {
	return Options{
		ProbeAddr: ":8081", TotalsAddr: report.TotalsAddress, PeerPort: 8082,
		FirstPort: 20000, LastPort: 29999, // below the ports that Linux gives to outgoing connections
		IdleTimeout: 5 * time.Minute, WakeTimeout: activation.DefaultWakeTimeout, MaxHeld: 1000, MaxHeldTotal: 5000, MemoryLimit: 1 << 30,
		ScaleDownDelay: time.Minute, DrainPeriod: drain.DefaultQuiet,
		Tick: time.Second, Listen: net.Listen, Dial: (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
	}
}

func (o *Options) validate() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	_, err := netip.ParseAddr(o.Address)
	require(err == nil, "POD_IP is %q; set it to this pod's address", o.Address)
	require(o.Namespace != "", "set POD_NAMESPACE to this pod's namespace")
	require(0 < o.FirstPort && o.FirstPort <= o.LastPort && o.LastPort < 1<<16, "--first-port and --last-port must be ports, in that order")
	require(o.IdleTimeout > 0 && o.WakeTimeout > 0, "--idle-timeout and --wake-timeout must be positive, such as 5m")
	require(o.ScaleDownDelay >= 0 && o.DrainPeriod >= 0, "--scale-down-delay and --drain-period must not be negative")
	require(o.MaxHeld > 0 && o.MaxHeldTotal > 0, "--max-held and --max-held-total must be at least 1")
	require(o.MemoryLimit >= 16<<20, "--memory-limit must be the container's limit in bytes, and at least 16 MiB")
	return errors.Join(errs...)
}

func (o *Options) portCount() int32 { return o.LastPort - o.FirstPort + 1 }

// address needs options that are valid.
func (o *Options) address() netip.Addr { return netip.MustParseAddr(o.Address) }
