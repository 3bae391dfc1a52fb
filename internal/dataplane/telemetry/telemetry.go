// Package telemetry gives the programs on the path of a request their log and their metrics.
package telemetry

import (
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// NewLog returns a JSON log on stderr. It repeats a message at most ten times a second, so that a
// failure of every request does not fill the node's disk.
func NewLog() *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime = zapcore.RFC3339TimeEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(config), zapcore.Lock(os.Stderr), zap.InfoLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 10, 0))
}

// NewRegistry returns a registry with the metrics of the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Serve adds /metrics to mux and serves it in the background, unless port is 0. A port that another
// container of the pod has taken is logged, and is no reason to stop predictions.
func Serve(host string, port int, mux *http.ServeMux, registry prometheus.Gatherer, log *zap.Logger) (stop func()) {
	if port == 0 {
		return func() {}
	}
	// A gzip writer is a megabyte, for a page of a few kilobytes.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	server := &http.Server{Addr: net.JoinHostPort(host, strconv.Itoa(port)), Handler: mux, ReadTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	go func() {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Error("Cannot serve metrics", zap.Error(err))
		}
	}()
	return func() { server.Close() }
}
