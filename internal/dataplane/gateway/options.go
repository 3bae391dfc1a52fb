package gateway

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/gateway/balance"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/program"
)

// Name is the name of the program.
const Name = "llm-gateway"

// Options are a replica's flags and environment.
type Options struct {
	// Namespace and Address are those of this pod.
	Namespace, Address string
	// WatchNamespaces are those whose models and keys count. Empty means all.
	WatchNamespaces manager.Namespaces

	// UpgradeCRDs has it create its CRDs, and replace older ones.
	UpgradeCRDs bool

	Metrics   program.Metrics
	ProbeAddr string
	// TotalsAddr is where kubectl berth top reads the counts of requests.
	TotalsAddr string
	// Port takes the callers' requests, and PeerPort the news of the other replicas.
	Port, PeerPort int
	// Host is the address of Port. Empty means all of the pod's.
	Host string
	// CertDir, if set, has tls.crt and tls.key for Port.
	CertDir string

	// Audience is the one that a ServiceAccount's token must be for. Empty, no token is taken.
	Audience string
	// SaltSecret names the Secret in Namespace from which each namespace's cache_salt is derived.
	SaltSecret string
	// MediaURLs lets requests name media that the engine then fetches.
	MediaURLs bool
	// MaxBody and MemoryLimit are in bytes. The second is the container's.
	MaxBody, MemoryLimit int64
	Balance              balance.Options

	// StoreURL, if set, is that of a Valkey or Redis server. With StrictStore, requests with a limit are refused while it is down.
	StoreURL    string
	StrictStore bool
	// ReportInterval is how often usage is written, and ReportDays how long it is kept.
	ReportInterval time.Duration
	ReportDays     int
	// Records gets a line of JSON for each request.
	Records io.Writer

	// DrainPeriod is how long a stopping replica must have had no request before it closes its port.
	DrainPeriod time.Duration
	// Listen and Balance.Dial are the network, on which a test gives replicas and pods addresses of their own.
	Listen func(network, address string) (net.Listener, error)
}

// DefaultOptions lack only the pod's namespace and address.
func DefaultOptions() Options {
	return Options{
		ProbeAddr: ":8081", TotalsAddr: report.TotalsAddress, Port: 8000, PeerPort: 8082, Audience: "berth-llm-gateway", SaltSecret: "berth-llm-gateway-salt",
		MaxBody: 32 << 20, MemoryLimit: 512 << 20, ReportInterval: 10 * time.Second, ReportDays: 92, Records: os.Stdout,
		Balance:     balance.Options{MaxPerPod: 256, MaxQueued: 1000, QueueTimeout: time.Minute, Dial: (&net.Dialer{Timeout: 2 * time.Second}).DialContext},
		DrainPeriod: drain.DefaultQuiet, Listen: net.Listen,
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
	require(o.MemoryLimit >= 64<<20, "--memory-limit must be the container's limit in bytes, and at least 64 MiB")
	require(o.MaxBody > 0 && o.MaxBody*bodyCopies <= o.requestMemory()/2, "--max-body must be from 1 to %d bytes; raise the memory limit for more", o.requestMemory()/2/bodyCopies)
	require(o.Balance.MaxPerPod > 0 && o.Balance.MaxQueued >= 0, "--max-per-pod must be at least 1, and --max-queued at least 0")
	require(o.Balance.QueueTimeout > 0 && o.ReportInterval > 0, "--queue-timeout and --report-interval must be positive, such as 30s")
	require(o.ReportDays >= 32, "--report-days must be at least 32, since a month's budget is read from its reports")
	require(!o.StrictStore || o.StoreURL != "", "--strict-store needs the variable STORE_URL")
	return errors.Join(errs...)
}

// requestMemory leaves a quarter for the caches and the garbage collector.
func (o *Options) requestMemory() int64 { return o.MemoryLimit / 4 * 3 }
