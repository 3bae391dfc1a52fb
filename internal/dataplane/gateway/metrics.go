package gateway

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/gateway/catalog"
)

// Each label's values come from the cluster's objects or from a short list, and never from a request's text.
const (
	modelLabel     = "gen_ai_request_model"
	namespaceLabel = "caller_namespace"
)

// metrics has OpenTelemetry's GenAI names as Prometheus spells them, with the buckets that those conventions advise.
type metrics struct {
	tokens, duration, firstToken, perToken *prometheus.HistogramVec
	refused, failedPicks                   *prometheus.CounterVec
	failedReports                          prometheus.Counter
}

func newMetrics() *metrics {
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		opts := prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets, ConstLabels: prometheus.Labels{"gen_ai_provider_name": "berth"}}
		return prometheus.NewHistogramVec(opts, append([]string{"gen_ai_operation_name", modelLabel}, labels...))
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "berth_gateway_" + name, Help: help}, labels)
	}
	return &metrics{
		tokens:   histogram("gen_ai_client_token_usage", "Tokens of each request.", prometheus.ExponentialBuckets(1, 4, 14), namespaceLabel, "gen_ai_token_type"),
		duration: histogram("gen_ai_server_request_duration_seconds", "Time until a reply's last byte.", prometheus.ExponentialBuckets(0.01, 2, 14), namespaceLabel, "error_type"),
		firstToken: histogram("gen_ai_server_time_to_first_token_seconds", "Time until a stream's first event.",
			[]float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10}),
		perToken: histogram("gen_ai_server_time_per_output_token_seconds", "Time for each token of a stream after its first.",
			[]float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5}),
		refused:       counter("refused_requests_total", "Requests that were refused before a service was chosen.", namespaceLabel, "reason"),
		failedPicks:   counter("failed_picks_total", "Requests that went on without their service's endpoint picker.", modelLabel),
		failedReports: prometheus.NewCounter(prometheus.CounterOpts{Name: "berth_gateway_failed_reports_total", Help: "Failed attempts to write UsageReports."}),
	}
}

func (m *metrics) observe(x *exchange, usage berthv1alpha1.Usage, status int, took time.Duration) {
	operation, model, namespace := x.endpoint.Operation, catalog.OtherModels(x.model.Namespace), x.caller.Namespace
	if present := x.catalog.Find(x.caller, x.model.Qualified); present != nil { // Otherwise its series have been dropped.
		model = present.Label
	}
	var errorType string
	if status != http.StatusOK {
		errorType = strconv.Itoa(status)
		if http.StatusText(status) == "" && status != statusGone {
			errorType = "_OTHER"
		}
	}
	m.duration.WithLabelValues(operation, model, namespace, errorType).Observe(took.Seconds())
	if usage.Tokens() > 0 {
		m.tokens.WithLabelValues(operation, model, namespace, "input").Observe(float64(usage.InputTokens))
		m.tokens.WithLabelValues(operation, model, namespace, "output").Observe(float64(usage.OutputTokens))
	}
	if !x.firstToken.IsZero() && status == http.StatusOK {
		first := x.firstToken.Sub(x.start)
		if m.firstToken.WithLabelValues(operation, model).Observe(first.Seconds()); usage.OutputTokens > 1 {
			m.perToken.WithLabelValues(operation, model).Observe((took - first).Seconds() / float64(usage.OutputTokens-1))
		}
	}
}

// forget drops the series of models that have gone.
func (m *metrics) forget(models []string) {
	for _, model := range models {
		for _, vec := range []*prometheus.MetricVec{m.tokens.MetricVec, m.duration.MetricVec, m.firstToken.MetricVec, m.perToken.MetricVec, m.failedPicks.MetricVec} {
			vec.DeletePartialMatch(prometheus.Labels{modelLabel: model})
		}
	}
}

var (
	queuedDesc    = prometheus.NewDesc("berth_gateway_queued_requests", "Requests that wait for room on a service's pods.", []string{"namespace", "service"}, nil)
	storeDownDesc = prometheus.NewDesc("berth_gateway_store_down", "1 while the store of limits does not answer.", nil, nil)
)

// export registers the metrics until undo is called. Of several replicas in one process, as in a test, only the first has any.
func (m *metrics) export(g *gateway) (undo func()) {
	gauges := prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		down := 0.0
		if g.limiter.StoreDown() {
			down = 1
		}
		out <- prometheus.MustNewConstMetric(storeDownDesc, prometheus.GaugeValue, down)
		for _, b := range g.catalog.Backends() {
			_, queued := b.Pods.Status()
			out <- prometheus.MustNewConstMetric(queuedDesc, prometheus.GaugeValue, float64(queued), b.Key.Namespace, b.Key.Name)
		}
	})
	all := slices.DeleteFunc([]prometheus.Collector{m.tokens, m.duration, m.firstToken, m.perToken, m.refused, m.failedPicks, m.failedReports, gauges},
		func(c prometheus.Collector) bool { return ctrlmetrics.Registry.Register(c) != nil })
	return func() {
		for _, c := range all {
			ctrlmetrics.Registry.Unregister(c)
		}
	}
}

func (g *gateway) answerTotals() map[string]report.Totals {
	all := map[string]report.Totals{}
	for _, b := range g.catalog.Backends() {
		_, queued := b.Pods.Status()
		all[b.Key.String()] = b.Pods.Answers.Totals(queued)
	}
	return all
}
