package settings

// MetricsAggregator is the key metricsAggregator. It helps a Prometheus that finds pods by their annotations.
type MetricsAggregator struct {
	// Aggregate has Knative's queue-proxy serve the model server's metrics beside its own.
	Aggregate Switch `json:"enableMetricAggregation"`
	// Scrape gives pods the annotations `prometheus.io/port` and `prometheus.io/path`.
	Scrape Switch `json:"enablePrometheusScraping"`
}

// Autoscaler is the key autoscaler. It holds the defaults for InferenceServices that KEDA scales. See docs/scaling.md.
type Autoscaler struct {
	// ScaleUpWindow is how many seconds the load must stay high before pods are added.
	ScaleUpWindow Text `json:"scaleUpStabilizationWindowSeconds"`
	// ScaleDownWindow is how many seconds the load must stay low before pods are removed.
	ScaleDownWindow Text `json:"scaleDownStabilizationWindowSeconds"`
}

// Collector is the key opentelemetryCollector. It describes the container that passes a pod's own metrics to KEDA. See
// docs/scaling.md.
type Collector struct {
	// ScrapeInterval is the time between two reads of the server's metrics.
	ScrapeInterval string `json:"scrapeInterval"`
	// ReceiverEndpoint is the address to which the collector sends them.
	ReceiverEndpoint string `json:"metricReceiverEndpoint"`
	// ScalerEndpoint is the address at which KEDA asks for them.
	ScalerEndpoint string    `json:"metricScalerEndpoint"`
	Resources      Resources `json:"resource"`
}

// Monitoring is the key monitoring. It is Berth's own, and needs the Prometheus Operator.
type Monitoring struct {
	// PodMonitor gives each component a PodMonitor, unless its service says otherwise.
	PodMonitor Switch `json:"podMonitor"`
}
