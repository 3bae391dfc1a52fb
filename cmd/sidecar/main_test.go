package main

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/dataplane/sidecar"
	"github.com/berth-serving/berth/internal/storage/env"
)

func parse(vars env.Vars, args ...string) (cfg sidecar.Config, err error) {
	cmd := command(args, vars, func(_ context.Context, _ *flags, parsed sidecar.Config) error {
		cfg = parsed
		return nil
	})
	cmd.SetErr(io.Discard)
	err = cmd.Execute()
	return cfg, err
}

var noProbe = env.Vars{sidecarapi.ProbeVariable: ""}

func TestKServesArguments(t *testing.T) {
	cfg, err := parse(env.Vars{sidecarapi.ProbeVariable: `{"tcpSocket":{"port":8080}}`, "SERVING_REVISION": "m-00001"},
		"--enable-puller", "--config-dir", "/c", "--model-dir=/m", "--enable-batcher", "--max-batchsize", "16", "--max-latency", "100",
		"--log-url", "s3://logs", "--source-uri", "pod", "--log-mode", "request", "--inference-service", "m", "--endpoint", "", "--component", "predictor",
		"--metadata-headers", "a, b", "--metadata-annotations", `k=1,2,x.io/j={"a":"b=c"}`, "--log-marshaller-url", "http://localhost:9083/marshal",
		"--log-batch-interval", "5s", "--probe-period", "-1s", "--logger-tls-skip-verify", "false", "--component-port", "8085")
	require.NoError(t, err)
	assert.Equal(t, []any{"127.0.0.1:8085", 30 * time.Second, 1}, []any{cfg.Server, cfg.Quiet, len(cfg.Probes)})
	assert.Equal(t, []string{"/c", "/m"}, []string{cfg.Puller.ConfigDir, cfg.Puller.ModelDir})
	assert.Equal(t, []any{16, 100 * time.Millisecond}, []any{cfg.Batcher.MaxSize, cfg.Batcher.MaxLatency})
	l := cfg.Logger
	assert.Equal(t, []any{true, false, false, ""}, []any{l.Requests, l.Responses, l.SkipVerify, l.Store.MarshallerURL})
	assert.Equal(t, []string{"a", "b"}, l.Headers)
	assert.Equal(t, map[string]string{"k": "1,2", "x.io/j": `{"a":"b=c"}`}, l.Annotations)
}

func TestSkipVerify(t *testing.T) {
	for form, want := range map[string]bool{" true": true, " false": false, "=true": true, "=false": false, "": true, " --workers=1": true} {
		cfg, err := parse(noProbe, strings.Fields("--log-url https://sink --logger-tls-skip-verify"+form)...)
		require.NoError(t, err, form)
		assert.Equal(t, want, cfg.Logger.SkipVerify, form)
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--enable-batcher --max-latency 0":   "must be positive",
		"--log-url http://s --log-mode both": "use all, request or response",
		"--log-url http://s --workers 0":     "--workers must be",
		"--component-port 9081":              "not the sidecar's",
		"stray":                              "unknown command",
	} {
		_, err := parse(noProbe, strings.Fields(args)...)
		assert.ErrorContains(t, err, want)
	}
	for _, vars := range []env.Vars{{}, {sidecarapi.ProbeVariable: "{"}} {
		_, err := parse(vars)
		assert.ErrorContains(t, err, sidecarapi.ProbeVariable)
	}
}
