package v1beta1

import (
	"encoding/json"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/apis/serving"
)

// AutoscalerClass is a value of the autoscalerClass annotation.
type AutoscalerClass string

// The autoscaler classes.
const (
	// AutoscalerHPA, the default, creates a HorizontalPodAutoscaler.
	AutoscalerHPA AutoscalerClass = "hpa"
	// AutoscalerKEDA creates a KEDA ScaledObject.
	AutoscalerKEDA AutoscalerClass = "keda"
	// AutoscalerExternal leaves the replica count to someone else.
	AutoscalerExternal AutoscalerClass = "external"
	// AutoscalerNone fixes the replica count at minReplicas.
	AutoscalerNone AutoscalerClass = "none"
)

// ScaleMetric is a quantity to scale on.
// +kubebuilder:validation:Enum=cpu;memory;concurrency;rps;queue
type ScaleMetric string

// The scale metrics.
const (
	MetricCPU         ScaleMetric = "cpu"
	MetricMemory      ScaleMetric = "memory"
	MetricConcurrency ScaleMetric = "concurrency"
	MetricRPS         ScaleMetric = "rps"
	MetricQueue       ScaleMetric = "queue"
)

// AutoScalingSpec configures an HPA or a KEDA ScaledObject.
type AutoScalingSpec struct {
	// metrics each propose a replica count, and the greatest wins.
	Metrics []MetricSpec `json:"metrics,omitempty"`
	// behavior limits how fast the replica count rises and falls.
	Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

// MetricSourceType says where a metric comes from.
// +kubebuilder:validation:Enum=Resource;External;PodMetric
type MetricSourceType string

// The metric sources.
const (
	ResourceMetric MetricSourceType = "Resource"
	ExternalMetric MetricSourceType = "External"
	PodMetric      MetricSourceType = "PodMetric"
)

// MetricSpec is one metric. Set the field that type names.
type MetricSpec struct {
	// type is Resource, or with KEDA also External or PodMetric.
	Type MetricSourceType `json:"type"`
	// resource scales on the pods' cpu or memory.
	Resource *ResourceMetricSource `json:"resource,omitempty"`
	// external scales on a query to Prometheus or Graphite.
	External *ExternalMetricSource `json:"external,omitempty"`
	// podmetric scales on a metric that the pods expose, collected by OpenTelemetry.
	PodMetric *PodMetricSource `json:"podmetric,omitempty"`
}

// ResourceMetricSource is a target for cpu or memory.
type ResourceMetricSource struct {
	// name is cpu or memory.
	// +kubebuilder:validation:Enum=cpu;memory
	Name string `json:"name"`
	// target is the value to aim for.
	Target MetricTarget `json:"target"`
}

// ExternalMetricSource is a target for the result of a query.
type ExternalMetricSource struct {
	// metric is the query and its server.
	Metric ExternalMetricQuery `json:"metric"`
	// authenticationRef says how KEDA signs in to the server.
	Authentication *ExternalMetricAuthentication `json:"authenticationRef,omitempty"`
	// target is the value to aim for.
	Target MetricTarget `json:"target"`
}

// ExternalMetricQuery is a query to a metrics server.
type ExternalMetricQuery struct {
	// backend is prometheus or graphite.
	// +kubebuilder:validation:Enum=prometheus;graphite
	Backend string `json:"backend,omitempty"`
	// serverAddress is the server's URL.
	ServerAddress string `json:"serverAddress,omitempty"`
	// query must return a single number.
	Query string `json:"query,omitempty"`
	// namespace scopes the query on a multi-tenant Prometheus.
	Namespace string `json:"namespace,omitempty"`
}

// ExternalMetricAuthentication refers to a KEDA TriggerAuthentication.
type ExternalMetricAuthentication struct {
	// authenticationRef names the TriggerAuthentication.
	AuthenticationRef AuthenticationRef `json:"authenticationRef"`
	// authModes is a comma-separated list of KEDA's modes, such as bearer.
	AuthModes string `json:"authModes,omitempty"`
}

// AuthenticationRef names a TriggerAuthentication.
type AuthenticationRef struct {
	// name is its name in the service's namespace.
	Name string `json:"name"`
}

// PodMetricSource is a target for a metric that the pods expose.
type PodMetricSource struct {
	// metric says what to collect and how to query it.
	Metric PodMetricQuery `json:"metric"`
	// target is the value to aim for.
	Target MetricTarget `json:"target"`
}

// PodMetricQuery is a query over metrics collected from the pods.
type PodMetricQuery struct {
	// backend is opentelemetry.
	// +kubebuilder:validation:Enum=opentelemetry
	Backend string `json:"backend,omitempty"`
	// serverAddress is the address of KEDA's OpenTelemetry scaler. The default comes from the
	// cluster's settings.
	ServerAddress string `json:"serverAddress,omitempty"`
	// metricNames are the metrics that the collector forwards.
	MetricNames []string `json:"metricNames,omitempty"`
	// query is the metric to sum over the pods.
	Query string `json:"query,omitempty"`
	// operationOverTime reduces recent samples to one, such as avg or max.
	OperationOverTime string `json:"operationOverTime,omitempty"`
}

// MetricTargetType says how a target is expressed.
// +kubebuilder:validation:Enum=Utilization;Value;AverageValue
type MetricTargetType string

// The target types.
const (
	UtilizationTarget  MetricTargetType = "Utilization"
	ValueTarget        MetricTargetType = "Value"
	AverageValueTarget MetricTargetType = "AverageValue"
)

// MetricTarget is the value of a metric to aim for.
type MetricTarget struct {
	// type names the field that is set: Utilization, Value or AverageValue.
	Type MetricTargetType `json:"type,omitempty"`
	// value is the target for the metric itself.
	Value *MetricQuantity `json:"value,omitempty"`
	// averageValue is the target for the mean over the pods.
	AverageValue *MetricQuantity `json:"averageValue,omitempty"`
	// averageUtilization is the target for the mean over the pods, as a percentage of their request.
	AverageUtilization *int32 `json:"averageUtilization,omitempty"`
}

// MetricQuantity is a quantity that keeps its spelling. KEDA reads thresholds as decimals, so
// "0.5" must not become "500m" as it would in a resource.Quantity.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Pattern=`^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$`
type MetricQuantity string

// UnmarshalJSON accepts a number or a string.
func (q *MetricQuantity) UnmarshalJSON(data []byte) error {
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		var number json.Number
		if err := json.Unmarshal(data, &number); err != nil {
			return err
		}
		text = number.String()
	}
	*q = MetricQuantity(text)
	return nil
}

// Quantity parses q.
func (q MetricQuantity) Quantity() (resource.Quantity, error) {
	return serving.ParseQuantity(string(q))
}
