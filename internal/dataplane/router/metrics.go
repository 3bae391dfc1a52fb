package router

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var buckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

type metrics struct {
	graph     *meter
	stepCount *prometheus.CounterVec
	stepTime  *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	f := promauto.With(registry)
	return &metrics{
		graph: newMeter(
			f.NewCounterVec(prometheus.CounterOpts{Name: "berth_router_requests_total", Help: "Requests to the graph, by status."}, []string{"code"}),
			f.NewHistogram(prometheus.HistogramOpts{
				Name: "berth_router_request_duration_seconds", Help: "Time until the graph's reply was complete.", Buckets: buckets,
			})),
		stepCount: f.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_router_step_requests_total", Help: "Runs of a step, by status.",
		}, []string{"node", "step", "code"}),
		stepTime: f.NewHistogramVec(prometheus.HistogramOpts{
			Name: "berth_router_step_duration_seconds", Help: "Time until a step's reply was complete, or began to stream.", Buckets: buckets,
		}, []string{"node", "step"}),
	}
}

func (m *metrics) step(node, step string) *meter {
	labels := prometheus.Labels{"node": node, "step": step}
	return newMeter(m.stepCount.MustCurryWith(labels), m.stepTime.With(labels))
}

// A meter counts and times the calls of one step or graph. It keeps the counter for the usual status, to
// save a look-up by label.
type meter struct {
	byCode   *prometheus.CounterVec
	ok       prometheus.Counter
	duration prometheus.Observer
}

func newMeter(byCode *prometheus.CounterVec, duration prometheus.Observer) *meter {
	return &meter{byCode: byCode, ok: byCode.WithLabelValues("200"), duration: duration}
}

func (m *meter) observe(status int, took time.Duration) {
	m.duration.Observe(took.Seconds())
	if status == http.StatusOK {
		m.ok.Inc()
	} else {
		m.byCode.WithLabelValues(strconv.Itoa(status)).Inc()
	}
}
