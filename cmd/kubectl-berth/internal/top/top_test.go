package top

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachServersMetricsAreRead(t *testing.T) {
	for name, c := range map[string]struct {
		page string
		want figures
	}{
		"vLLM with two ranks": {`# TYPE vllm:e2e_request_latency_seconds histogram
vllm:e2e_request_latency_seconds_bucket{engine="0",le="+Inf"} 4
vllm:e2e_request_latency_seconds_count{engine="0"} 4
vllm:e2e_request_latency_seconds_sum{engine="0"} 2.5
vllm:prompt_tokens_total{engine="0"} 100
vllm:prompt_tokens_total{engine="1"} 10
vllm:generation_tokens_total{engine="0"} 7
vllm:num_requests_waiting{engine="0"} 3
http_requests_total{handler="/v1/completions",status="2xx"} 4
http_requests_total{handler="/v1/completions",status="5xx"} 1
`, figures{requests: 4, seconds: 2.5, tokens: 117, queued: 3, failures: 1}},
		"Triton": {`nv_inference_request_success{model="m"} 9
nv_inference_request_failure{model="m",reason="BACKEND"} 1
nv_inference_request_duration_us{model="m"} 2000000
nv_inference_pending_request_count{model="m"} 2
`, figures{requests: 10, failures: 1, seconds: 2, queued: 2}},
		"MLServer before its first failure": {"model_infer_request_success_total 5\n", figures{requests: 5, failures: 0}},
		"values that cannot be counts":      {"request_predict_seconds_count NaN\nrequest_predict_seconds_sum +Inf\n", figures{}},
		"an unknown server":                 {"go_goroutines 8\n", figures{}},
	} {
		found, err := parseMetrics([]byte(c.page), nil)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, found, name)
	}
	_, err := parseMetrics([]byte("<html>It works</html>\n"), nil)
	require.Error(t, err)
}

func TestRatesComeFromTheGrowthOfEachPodsCounts(t *testing.T) {
	start := time.Now()
	read := func(after time.Duration, all map[source]figures) map[source]reading {
		readings := map[source]reading{}
		for from, f := range all {
			readings[from] = reading{f, start.Add(after)}
		}
		return readings
	}
	first, restarted, added, gone := source{server, "a", ""}, source{server, "b", ""}, source{server, "c", ""}, source{server, "d", ""}
	front, back := source{activator, "x", "ns/m-transformer"}, source{activator, "x", "ns/m-predictor"}
	var row Row
	row.fill(ratesOf(read(0, map[source]figures{
		first: {requests: 100, seconds: 10, tokens: 1000}, restarted: {requests: 500, seconds: 50}, gone: {requests: 900},
		front: {requests: 10, failures: 0}, back: {requests: 10, failures: 0},
	}), read(2*time.Second, map[source]figures{
		first: {requests: 116, seconds: 14, tokens: 1200, queued: 1}, restarted: {requests: 4, seconds: 1}, added: {requests: 7000, queued: 2},
		front: {requests: 22, failures: 2, queued: 4}, back: {requests: 20, failures: 0},
	})))
	assert.Equal(t, Row{
		RequestsPerSecond: new(10.0), LatencySeconds: new(0.25), ErrorsPerSecond: new(1.0), TokensPerSecond: new(100.0), Queued: new(7.0),
	}, row)

	var bypassed Row
	bypassed.fill(map[vantage]figures{server: {tokens: 50}, gateway: {requests: 0, failures: 0, tokens: 1000}})
	assert.Equal(t, Row{TokensPerSecond: new(50.0)}, bypassed)

	var silent Row
	silent.fill(ratesOf(nil, nil))
	assert.Zero(t, silent, "what nothing counts is not shown as zero")
}
