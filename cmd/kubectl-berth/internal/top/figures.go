package top

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/contract/enginemetrics"
	"github.com/berth-serving/berth/internal/contract/report"
)

// A figure is something that a pod counts. All but queued only grow.
type figure int

const (
	requests figure = iota
	failures
	seconds
	tokens
	queued
)

// figures lacks those that their source does not count.
type figures map[figure]float64

// A term adds a metric, times a factor, to a figure.
type term struct {
	figure figure
	factor float64
}

// terms has the metrics of the servers that Berth knows.
var terms = map[model.LabelValue][]term{
	"vllm:e2e_request_latency_seconds_count": {{requests, 1}},
	"vllm:e2e_request_latency_seconds_sum":   {{seconds, 1}},
	"vllm:prompt_tokens_total":               {{tokens, 1}},
	"vllm:generation_tokens_total":           {{tokens, 1}},

	"sglang:e2e_request_latency_seconds_count": {{requests, 1}},
	"sglang:e2e_request_latency_seconds_sum":   {{seconds, 1}},
	"sglang:prompt_tokens_total":               {{tokens, 1}},
	"sglang:generation_tokens_total":           {{tokens, 1}},

	"llamacpp:prompt_tokens_total":    {{tokens, 1}},
	"llamacpp:tokens_predicted_total": {{tokens, 1}},

	// Triton
	"nv_inference_request_success":       {{requests, 1}},
	"nv_inference_request_failure":       {{requests, 1}, {failures, 1}},
	"nv_inference_request_duration_us":   {{seconds, 1e-6}},
	"nv_inference_pending_request_count": {{queued, 1}},

	// MLServer has no series for failures until the first.
	"model_infer_request_success_total": {{requests, 1}, {failures, 0}},
	"model_infer_request_failure_total": {{requests, 1}, {failures, 1}},
	"model_infer_request_duration_sum":  {{seconds, 1}},

	// KServe's Python servers
	"request_predict_seconds_count": {{requests, 1}},
	"request_predict_seconds_sum":   {{seconds, 1}},

	"berth_router_request_duration_seconds_count": {{requests, 1}},
	"berth_router_request_duration_seconds_sum":   {{seconds, 1}},
}

// statusLabels has the counters of requests by HTTP status, each with the label that holds the status.
var statusLabels = map[model.LabelValue]model.LabelName{"http_requests_total": "status", "berth_router_requests_total": "code"}

// parseMetrics reads a server's page in Prometheus' text format.
func parseMetrics(page []byte, names *v1alpha2.EngineMetrics) (figures, error) {
	found := figures{}
	if load, err := enginemetrics.Parse(bytes.NewReader(page), names); err == nil {
		found[queued] = float64(load.Waiting)
	}
	decoder := expfmt.SampleDecoder{Dec: expfmt.NewDecoder(bytes.NewReader(page), expfmt.NewFormat(expfmt.TypeTextPlain)), Opts: &expfmt.DecodeOptions{}}
	for {
		var family model.Vector
		if err := decoder.Decode(&family); errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		for _, sample := range family {
			found.count(sample)
		}
	}
}

func (f figures) count(sample *model.Sample) {
	name, value := sample.Metric[model.MetricNameLabel], float64(sample.Value)
	if math.IsNaN(value) || value < 0 || value > math.MaxInt64 {
		return
	}
	for _, t := range terms[name] {
		f[t.figure] += t.factor * value
	}
	if status, has := sample.Metric[statusLabels[name]]; has {
		if !strings.HasPrefix(string(status), "5") {
			value = 0
		}
		f[failures] += value
	}
}

func figuresOf(t report.Totals) figures {
	f := figures{requests: float64(t.Requests), failures: float64(t.Errors), seconds: t.Seconds, queued: float64(t.Queued)}
	if t.Tokens > 0 {
		f[tokens] = float64(t.Tokens)
	}
	return f
}

// addGrowth adds how fast the counts of one source grew, by the second. A count that fell has started anew.
func (f figures) addGrowth(before, now reading) {
	span := now.at.Sub(before.at).Seconds()
	for figure, value := range now.figures {
		switch growth := value - before.figures[figure]; {
		case figure == queued:
			f[figure] += value
		case before.at.IsZero() || span <= 0:
		case growth < 0:
			f[figure] += value / span
		default:
			f[figure] += growth / span
		}
	}
}
