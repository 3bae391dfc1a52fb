package serving

// Annotations about the activator. On an InferenceService, a component's own value wins over the service's.
const (
	// IdleTimeoutAnnotation is the time without a request, such as 15m, after which a workload with
	// minReplicas 0 goes to sleep.
	IdleTimeoutAnnotation = "berth.serving.kserve.io/idle-timeout"
	// WakeTimeoutAnnotation is how long a request is held while no pod is ready.
	WakeTimeoutAnnotation = "berth.serving.kserve.io/wake-timeout"
	// UseActivatorAnnotation, when "false", keeps the activator out of the path of requests.
	UseActivatorAnnotation = "berth.serving.kserve.io/use-activator"
)

// Sleeping is present on a resource with minReplicas 0, and True while a workload has no pod for
// want of requests. It has no bearing on Ready.
const Sleeping ConditionType = "Sleeping"

// Reasons of Sleeping.
const (
	ReasonIdle        = "Idle"
	ReasonWaking      = "Waking"
	ReasonAwake       = "Awake"
	ReasonNoActivator = "NoActivator"
	ReasonUnsupported = "Unsupported"
)

// RequestMetric is a measure of requests that Berth itself can scale on.
// +kubebuilder:validation:Enum=concurrency;rps;queue
type RequestMetric string

// The request metrics.
const (
	// Concurrency is the mean number of requests in flight.
	Concurrency RequestMetric = "concurrency"
	// RPS is the number of requests in a second.
	RPS RequestMetric = "rps"
	// Queue is a language model's waiting requests and the use of its KV cache. The manager scales on it, and the activator on the others.
	Queue RequestMetric = "queue"
)
