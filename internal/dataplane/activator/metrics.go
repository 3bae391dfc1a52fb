package activator

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-serving/berth/internal/contract/report"
)

var (
	serviceLabels = []string{"namespace", "service"}

	wakeUps = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_activator_wake_ups_total", Help: "Times that this replica took a workload from zero.",
	}, serviceLabels)
	refusals = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_activator_refused_requests_total", Help: "Requests that got 503, by reason: full, timeout or fault.",
	}, []string{"namespace", "service", "reason"})
	// These are apart from refusals, which have an alert, since a policy that refuses is doing its job.
	forbidden = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_activator_forbidden_total", Help: "Connections and requests that a NetworkPolicy refused.",
	}, serviceLabels)

	inFlightGauge = prometheus.NewDesc("berth_activator_requests_in_flight", "Requests that are held or being answered.", serviceLabels, nil)
	heldGauge     = prometheus.NewDesc("berth_activator_held_requests", "Requests that wait for a pod.", serviceLabels, nil)
)

func countRefusal(key client.ObjectKey, reason string) {
	if reason == refusedPolicy {
		forbidden.WithLabelValues(key.Namespace, key.Name).Inc()
	} else {
		refusals.WithLabelValues(key.Namespace, key.Name, reason).Inc()
	}
}

func forgetMetrics(key client.ObjectKey) {
	service := prometheus.Labels{"namespace": key.Namespace, "service": key.Name}
	wakeUps.DeletePartialMatch(service)
	refusals.DeletePartialMatch(service)
	forbidden.DeletePartialMatch(service)
}

// exportGauges has the gates read at each scrape, so that a request pays nothing for them.
func (a *activator) exportGauges() (stop func()) {
	gauges := prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for key, proxied := range a.allServices() {
			r := proxied.gate.read()
			out <- prometheus.MustNewConstMetric(inFlightGauge, prometheus.GaugeValue, float64(r.inFlight), key.Namespace, key.Name)
			out <- prometheus.MustNewConstMetric(heldGauge, prometheus.GaugeValue, float64(r.held), key.Namespace, key.Name)
		}
	})
	if metrics.Registry.Register(described{gauges}) != nil {
		return func() {} // a process exports one replica
	}
	return func() { metrics.Registry.Unregister(described{gauges}) }
}

// described names the gauges even while there is no Service.
type described struct{ prometheus.Collector }

func (described) Describe(out chan<- *prometheus.Desc) {
	out <- inFlightGauge
	out <- heldGauge
}

func (a *activator) totals() map[string]report.Totals {
	all := map[string]report.Totals{}
	for key, proxied := range a.allServices() {
		all[key.String()] = proxied.gate.answers.Totals(proxied.gate.read().held)
	}
	return all
}
