// Package sidecar stands in front of a model server. A request passes the probes, the logger and
// the batcher, and then goes to the server.
package sidecar

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/adapters"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/batcher"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/logger"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
)

// flushTime is how long a sink may take for the last events.
const flushTime = 15 * time.Second

// Config chooses the sidecar's features. One whose settings are nil is off.
type Config struct {
	// Server is the model server's host and port.
	Server string
	Probes []Probe
	// Quiet is how long to serve on without a request, once told to stop.
	Quiet time.Duration

	// Budget, if not nil, takes the place of the default one. The logger and the batcher share it.
	Budget *httpbody.Budget

	Logger  *logger.Config
	Batcher *batcher.Config
	Puller  *puller.Config
	// Adapters makes it the proxy of a language model, whose adapters Puller then loads.
	Adapters *adapters.Config
	// CertDir, if set, has tls.crt and tls.key for a language model whose server speaks HTTPS.
	CertDir string
	// ServerKey, if set, is the API key that the language model's server asks for.
	ServerKey string

	// Admin gets the handler of the puller's report.
	Admin   *http.ServeMux
	Metrics prometheus.Registerer
	Log     *zap.Logger
}

// Run serves on listener until ctx has ended and the requests have drained.
func Run(ctx context.Context, listener net.Listener, cfg Config) error {
	// Models are loaded and events are sent for as long as requests are served.
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()

	cfg.Budget = cmp.Or(cfg.Budget, httpbody.NewBudget(httpbody.DefaultBudget))
	drainer := drain.New(cfg.Quiet)
	follow := func(models *puller.Puller) {
		background.Go(func() { models.Run(working) })
		cfg.Admin.HandleFunc("GET "+sidecarapi.ReportPath, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(models.Report()) // Only a caller who left can make it fail.
		})
	}
	if cfg.Adapters != nil {
		handler, err := cfg.adapterProxy(follow)
		if err != nil {
			return err
		}
		return drainer.Serve(ctx, cfg.httpServer(drainer.Track(handler)), cfg.secure(listener))
	}
	transport, budget := newTransport(), cfg.Budget
	handler, health := newProxy(cfg.Server, transport, cfg.Log), newHealth(cfg.Server, cfg.Probes, drainer)
	if cfg.Batcher != nil {
		cfg.Batcher.Budget = budget
		handler = batcher.New(*cfg.Batcher, cfg.Server, transport, handler, cfg.Metrics)
	}
	if cfg.Logger != nil {
		cfg.Logger.Budget = budget
		events, err := logger.New(working, *cfg.Logger, cfg.Metrics, cfg.Log)
		if err != nil {
			return err
		}
		defer events.Close(flushTime)
		// Stop batching events now. A long request may outlast the pod's grace period, and the process is then
		// killed before it can flush.
		context.AfterFunc(ctx, events.StopBatching)
		handler = events.Wrap(handler)
	}
	if cfg.Puller != nil {
		models, err := puller.New(*cfg.Puller, cfg.Server, transport, cfg.Metrics, cfg.Log)
		if err != nil {
			return err
		}
		follow(models)
		health.models = models
	}
	return drainer.Serve(ctx, cfg.httpServer(health.wrap(drainer.Track(handler))), listener)
}

func (cfg Config) httpServer(handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute, ErrorLog: zap.NewStdLog(cfg.Log)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}
