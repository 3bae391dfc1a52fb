package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-serving/berth/internal/storage/fault"

	"github.com/spf13/pflag"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/sidecar"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/adapters"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/batcher"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/logger"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/puller"
	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/env"
)

const (
	// knativeQuiet is how long Knative's queue-proxy goes on forwarding after the last request.
	knativeQuiet = 30 * time.Second
	// builtInMarshaller is where KServe's agent serves the formats that this one has built in.
	builtInMarshaller = "http://localhost:%d/marshal"
	marshallerPort    = 9083
	// maxAdapterBytes keeps a source that names a whole model by mistake from filling the disk, for which the pod would be evicted.
	maxAdapterBytes = 8 << 30
)

// flags are those of KServe's agent, and a few more.
type flags struct {
	host                                          string
	port, serverPort, metricsPort, marshallerPort uint16
	quiet                                         time.Duration

	pull   bool
	puller puller.Config

	engine, certDir string
	adapters        adapters.Config

	batch               bool
	batchSize, batchAge int32

	logMode, certFile string
	headers           []string
	annotations       []string
	logger            logger.Config
}

func (f *flags) bind(set *pflag.FlagSet, vars env.Vars) {
	quiet := drain.DefaultQuiet
	if vars.Get("SERVING_REVISION") != "" {
		quiet = knativeQuiet
	}
	set.StringVar(&f.host, "host", "", "Address to listen on (default all).")
	set.Uint16Var(&f.port, "port", sidecarapi.Port, "Port for requests and probes.")
	set.Uint16Var(&f.serverPort, "component-port", 8080, "Port of the model server.")
	set.Uint16Var(&f.metricsPort, "metrics-port", sidecarapi.AdminPort, "Port of /metrics and /models, or 0 for none.")
	set.DurationVar(&f.quiet, "drain-period", quiet, "After SIGTERM, serve until this passes without a request.")
	set.String("probe-period", "", "Has no effect.")

	set.BoolVar(&f.pull, "enable-puller", false, "Load the models in --config-dir.")
	set.StringVar(&f.puller.ConfigDir, "config-dir", "/mnt/configs", "Folder with "+sidecarapi.ModelsFile+".")
	set.StringVar(&f.puller.ModelDir, "model-dir", "/mnt/models", "Folder that the server loads models from.")
	set.StringVar(&f.puller.List, "config-file", sidecarapi.ModelsFile, "Name of the list in --config-dir.")

	set.StringVar(&f.engine, "adapter-api", "", "A language model's engineProfile.adapters as JSON. The puller then loads adapters.")
	set.StringVar(&f.adapters.Base, "base-model", "", "Name of the language model.")
	set.StringVar(&f.adapters.Prefix, "adapter-prefix", "", "Text that may come before an adapter's name.")
	set.StringArrayVar(&f.adapters.AtStart, "adapter", nil, "Name of an adapter that the server loads at its start. Repeat it in their order.")
	set.StringVar(&f.certDir, "cert-dir", "", "Folder with tls.crt and tls.key, if the language model speaks HTTPS.")

	set.Bool(origin.RequireFlag, false, "Has no effect. A sidecar that cannot check "+origin.RulesVariable+" fails on it.")

	set.BoolVar(&f.batch, "enable-batcher", false, "Join the instances of v1 predict requests.")
	set.Int32Var(&f.batchSize, "max-batchsize", 32, "Instances at which a batch is sent.")
	set.Int32Var(&f.batchAge, "max-latency", 5000, "Milliseconds after which a batch is sent.")

	l := &f.logger
	set.StringVar(&l.URL, "log-url", "", "HTTP sink or blob store for payloads. It turns the logger on.")
	set.StringVar(&f.logMode, "log-mode", "all", "What to log: all, request or response.")
	set.IntVar(&l.Workers, "workers", 5, "Events that are sent at once.")
	set.Int64Var(&l.QueueBytes, "log-queue-bytes", logger.DefaultQueueBytes, "Size of the queue, past which events are dropped.")
	set.StringVar(&l.Source, "source-uri", "", "Source of the events (default http://localhost:PORT/).")
	set.StringVar(&l.Service, "inference-service", "", "Service named in the events.")
	set.StringVar(&l.Namespace, "namespace", "", "Namespace named in the events.")
	set.StringVar(&l.Endpoint, "endpoint", "", "Endpoint named in the events.")
	set.StringVar(&l.Component, "component", "", "Component named in the events.")
	set.StringArrayVar(&f.headers, "metadata-headers", nil, "Request headers to record, as a,b.")
	set.StringArrayVar(&f.annotations, "metadata-annotations", nil, "Annotations to record, as k=v,k=v.")
	set.StringVar(&f.certFile, "logger-ca-cert-file", "service-ca.crt", "File in "+sidecarapi.LoggerAuthorityDir+" with the sink's authority.")
	set.BoolVar(&l.SkipVerify, "logger-tls-skip-verify", false, "Accept any certificate from the sink.")
	set.StringVar(&l.Store.Path, "log-store-path", "", "Folder of the objects in a blob store.")
	set.StringVar(&l.Store.Format, "log-store-format", "json", "Format of the objects: json, csv or parquet.")
	set.IntVar(&l.Store.BatchSize, "log-batch-size", 1, "Records in one object.")
	set.DurationVar(&l.Store.BatchInterval, "log-batch-interval", 0, "Time after which an object is written with fewer records.")
	set.StringVar(&l.Store.MarshallerURL, "log-marshaller-url", "", "Service that turns records into an object, in place of --log-store-format.")
	set.Uint16Var(&f.marshallerPort, "log-marshaller-port", marshallerPort, "A marshaller at localhost on this port means the built-in formats.")
}

func (f *flags) config(vars env.Vars) (cfg sidecar.Config, err error) {
	cfg = sidecar.Config{Server: fmt.Sprintf("127.0.0.1:%d", f.serverPort), Quiet: f.quiet}
	if f.serverPort == 0 || f.serverPort == f.port {
		return cfg, fmt.Errorf("--component-port is %d; it must be the model server's port, and not the sidecar's", f.serverPort)
	}
	if f.engine != "" {
		if cfg.Adapters, cfg.CertDir = &f.adapters, f.certDir; json.Unmarshal([]byte(f.engine), &f.adapters.Engine) != nil {
			return cfg, errors.New("--adapter-api must be a JSON object")
		}
		if live := f.adapters.Engine.Live; live != nil {
			cfg.ServerKey = vars[sidecarapi.ServerPrefix+live.KeyVariable]
		}
	}
	probe, set := vars[sidecarapi.ProbeVariable]
	if !set && cfg.Adapters == nil {
		return cfg, fmt.Errorf("set %s to the model server's readiness probe as JSON, or to nothing", sidecarapi.ProbeVariable)
	}
	if cfg.Probes, err = sidecar.ParseProbes(probe); err != nil {
		return cfg, fmt.Errorf("%s: %w", sidecarapi.ProbeVariable, err)
	}
	var errs [3]error
	if f.pull {
		cfg.Puller, errs[0] = f.pullerConfig(vars)
	}
	if f.batch {
		cfg.Batcher, errs[1] = f.batcherConfig(vars)
	}
	if f.logger.URL != "" {
		cfg.Logger, errs[2] = f.loggerConfig(vars)
	}
	return cfg, errors.Join(errs[:]...)
}

func (f *flags) pullerConfig(vars env.Vars) (*puller.Config, error) {
	client, err := storage.NewClient(vars)
	if err != nil {
		return nil, fmt.Errorf("cannot use the storage settings: %w", err)
	}
	f.puller.Backoff = time.Second
	f.puller.Download = func(ctx context.Context, want sidecarapi.Spec, dir string) (string, error) {
		key, err := client.FetchKey(ctx, func(string) {})
		if err != nil {
			return "", err
		}
		request := storage.Request{Source: want.StorageURI, Dest: dir, Key: key}
		if f.engine != "" {
			request.MaxBytes, request.Revision, request.ByContent = maxAdapterBytes, want.Version, true
		}
		result, err := client.Download(ctx, request)
		if kind := fault.KindOf(err); want.Version != "" && (kind == fault.Changed || kind == fault.NotFound) {
			err = origin.Gone(want.Version, err)
		}
		return result.Revision, err
	}
	return &f.puller, nil
}

func (f *flags) batcherConfig(vars env.Vars) (*batcher.Config, error) {
	if f.batchSize <= 0 || f.batchAge <= 0 {
		return nil, errors.New("--max-batchsize and --max-latency must be positive")
	}
	timeout, err := vars.Seconds(0, sidecarapi.BatchTimeoutVariable)
	return &batcher.Config{
		MaxSize: int(f.batchSize), MaxLatency: time.Duration(f.batchAge) * time.Millisecond, Timeout: timeout, MaxBody: httpbody.DefaultLimit,
	}, err
}

func (f *flags) loggerConfig(vars env.Vars) (*logger.Config, error) {
	l := &f.logger
	l.Requests, l.Responses = f.logMode == "all" || f.logMode == "request", f.logMode == "all" || f.logMode == "response"
	if !l.Requests && !l.Responses {
		return nil, fmt.Errorf("--log-mode is %q; use all, request or response", f.logMode)
	}
	if l.Workers <= 0 || l.Workers > 1024 || l.QueueBytes <= 0 {
		return nil, errors.New("--workers must be from 1 to 1024, and --log-queue-bytes positive")
	}
	l.Source = cmp.Or(l.Source, fmt.Sprintf("http://localhost:%d/", f.port))
	l.AuthorityFile = filepath.Join(sidecarapi.LoggerAuthorityDir, cmp.Or(f.certFile, "service-ca.crt"))
	l.Headers = strings.FieldsFunc(strings.Join(f.headers, ","), func(r rune) bool { return r == ',' || r == ' ' })
	l.Annotations = sidecarapi.ParseAnnotations(strings.Join(f.annotations, ","))
	l.Store.Client = func() (*storage.Client, error) { return storage.NewClient(vars) }
	builtIn := []string{fmt.Sprintf(builtInMarshaller, marshallerPort), fmt.Sprintf(builtInMarshaller, f.marshallerPort)}
	if slices.Contains(builtIn, l.Store.MarshallerURL) {
		l.Store.MarshallerURL = ""
	}
	return l, nil
}
