// The router serves one InferenceGraph.
package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"k8s.io/utils/clock"

	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/contract/graph"
	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/router"
	"github.com/berth-serving/berth/internal/dataplane/telemetry"
	"github.com/berth-serving/berth/internal/version"
)

// bodiesAtOnce is how many bodies of the largest size a router with no memory limit makes room for.
const bodiesAtOnce = 6

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if command().ExecuteContext(ctx) != nil {
		os.Exit(1)
	}
}

type flags struct {
	graph, name, host          string
	port, tlsPort, metricsPort int
	auth                       bool
	quiet                      time.Duration
}

func command() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:          "router --graph-json SPEC",
		Short:        "Run an InferenceGraph for each request; see docs/inferencegraph.md",
		Version:      version.Version,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE:         func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	set := cmd.Flags()
	set.StringVar(&f.graph, "graph-json", "", "The graph's spec, with a serviceUrl for each service.")
	set.StringVar(&f.host, "host", "", "Address to listen on (default all).")
	set.IntVar(&f.port, "port", graph.Port, "Port of the graph and of /readyz.")
	set.IntVar(&f.tlsPort, "tls-port", graph.TLSPort, "The same over TLS, if $"+graph.CertificateVariable+" is set.")
	set.IntVar(&f.metricsPort, "metrics-port", graph.MetricsPort, "Port of /metrics, or 0 for none.")
	set.DurationVar(&f.quiet, "drain-period", drain.DefaultQuiet, "After SIGTERM, serve until this passes without a request.")
	set.BoolVar(&f.auth, "enable-auth", false, "Admit only Kubernetes tokens that may get the graph.")
	set.StringVar(&f.name, "inferencegraph-name", "", "The graph's name, for --enable-auth.")
	return cmd
}

func (f flags) run(ctx context.Context) error {
	spec, err := router.ParseSpec(f.graph)
	if err != nil {
		return fmt.Errorf("--graph-json: %w", err)
	}
	opts, err := f.options()
	if err != nil {
		return err
	}
	listeners, err := f.listen()
	if err != nil {
		return err
	}
	registry, drainer := telemetry.NewRegistry(), drain.New(f.quiet)
	opts.Metrics, opts.Log = registry, telemetry.NewLog()
	defer telemetry.Serve(f.host, f.metricsPort, http.NewServeMux(), registry, opts.Log)()
	opts.Log.Info("Serving", zap.String("version", version.Version), zap.Stringer("address", listeners[0].Addr()),
		zap.Stringer("memoryForBodies", bytesize.Size(opts.Budget.Size())))
	return drainer.Serve(ctx, router.New(spec, opts).Server(drainer), listeners...)
}

func (f flags) options() (opts router.Options, err error) {
	opts.MeshAdmin = "http://localhost:15000" // Istio's
	if patterns, set := os.LookupEnv(graph.HeadersVariable); set {
		opts.Propagate = strings.Split(patterns, ",")
	}
	if limit := strings.TrimSpace(os.Getenv(graph.MaxBodyVariable)); limit != "" {
		if opts.MaxBody, err = strconv.ParseInt(limit, 10, 48); err != nil || opts.MaxBody <= 0 {
			return opts, fmt.Errorf("%s is %q; set it to a positive number of bytes", graph.MaxBodyVariable, limit)
		}
	}
	opts.Budget = httpbody.ContainerBudget(max(httpbody.DefaultBudget, bodiesAtOnce*opts.MaxBody))
	if f.auth {
		if opts.Guard, err = f.guard(); err != nil {
			return opts, fmt.Errorf("--enable-auth: %w", err)
		}
	}
	return opts, nil
}

func (f flags) guard() (*router.Guard, error) {
	authority, err := os.ReadFile(filepath.Join(graph.AuthorityDir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	apiServer := "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	return router.NewGuard(apiServer, authority, os.Getenv("POD_NAMESPACE"), f.name)
}

func (f flags) listen() ([]net.Listener, error) {
	plain, err := net.Listen("tcp", net.JoinHostPort(f.host, strconv.Itoa(f.port)))
	dir := os.Getenv(graph.CertificateVariable)
	if err != nil || dir == "" {
		return []net.Listener{plain}, err
	}
	config, err := router.NewTLSConfig(dir, clock.RealClock{})
	if err != nil {
		return nil, err
	}
	secure, err := tls.Listen("tcp", net.JoinHostPort(f.host, strconv.Itoa(f.tlsPort)), config)
	return []net.Listener{plain, secure}, err
}
