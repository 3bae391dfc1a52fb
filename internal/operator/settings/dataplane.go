package settings

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Agent is the key agent. It describes the sidecar that logs, batches and loads TrainedModels. See docs/sidecar.md.
type Agent struct {
	Resources
	// Image is the sidecar's image. If empty, it is the chart's `sidecar.image`.
	Image string `json:"image"`
}

// Logger is the key logger. It holds the defaults of a component's `logger`. See docs/sidecar.md.
type Logger struct {
	// DefaultURL receives the events of a logger that has no `url`.
	DefaultURL string `json:"defaultUrl"`
	// CABundle names a ConfigMap in the service's namespace, with the authority of the receiver's certificate.
	CABundle string `json:"caBundle"`
	// CACertFile is the key in that ConfigMap. If empty, it is `service-ca.crt`.
	CACertFile string `json:"caCertFile"`
	// TLSSkipVerify accepts any certificate of the receiver.
	TLSSkipVerify Switch `json:"tlsSkipVerify"`
	// MarshallerURL is a service that turns records into an object for a blob store.
	MarshallerURL string `json:"marshallerUrl"`
	// BatchSize is how many records go into one object. If empty, it is 1.
	BatchSize Text `json:"batchSize"`
	// BatchInterval is how long an object that is not full waits for more records.
	BatchInterval Text `json:"batchInterval"`
	Storage       struct {
		// Path is a folder for the objects, below each component's own.
		Path string `json:"path"`
		// Parameters may have a `format`, which is `json`, `csv` or `parquet`. Without one, it is `json`.
		Parameters map[string]Text `json:"parameters"`
		// ServiceAccount is the account whose Secrets may write to the store. If empty, it is `logger-sa`.
		ServiceAccount string `json:"serviceAccountName"`
	} `json:"storage"`
}

// Router is the key router. It describes the pods of an InferenceGraph. See docs/inferencegraph.md.
type Router struct {
	Resources
	// Image is the router's image. If empty, it is the chart's `router.image`.
	Image string `json:"image"`
	// PullPolicy says when that image is pulled.
	PullPolicy corev1.PullPolicy `json:"imagePullPolicy"`
	// PullSecrets lists the names of Secrets with which to pull it.
	PullSecrets []string `json:"imagePullSecrets"`
	Headers     struct {
		// Propagate lists regular expressions for the names of the caller's headers that each step gets.
		Propagate []string `json:"propagate"`
	} `json:"headers"`
}

func (s *Settings) setDataPlaneDefaults() {
	small := Resources{CPURequest: "100m", CPULimit: "1", MemoryRequest: "100Mi", MemoryLimit: "1Gi"}
	s.Agent = Agent{Resources: small, Image: s.Installation.SidecarImage}
	s.Router = Router{Resources: small, Image: s.Installation.RouterImage, PullPolicy: corev1.PullIfNotPresent}
	s.Logger.DefaultURL = "http://default-broker"
}

func (a *Agent) complete(defaults *Settings, at *field.Path) field.ErrorList {
	a.Image = cmp.Or(a.Image, defaults.Agent.Image)
	return a.check(at)
}

func (l *Logger) complete(defaults *Settings, at *field.Path) field.ErrorList {
	l.DefaultURL = cmp.Or(l.DefaultURL, defaults.Logger.DefaultURL)
	errs := checkCount(at.Child("batchSize"), l.BatchSize)
	if _, err := time.ParseDuration(l.BatchInterval.Or("0")); err != nil {
		errs = append(errs, field.Invalid(at.Child("batchInterval"), l.BatchInterval, "must be a duration such as 5s"))
	}
	return errs
}

func (r *Router) complete(defaults *Settings, at *field.Path) field.ErrorList {
	r.Image, r.PullPolicy = cmp.Or(r.Image, defaults.Router.Image), cmp.Or(r.PullPolicy, defaults.Router.PullPolicy)
	errs := r.check(at)
	if policies := []corev1.PullPolicy{corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}; !slices.Contains(policies, r.PullPolicy) {
		errs = append(errs, field.NotSupported(at.Child("imagePullPolicy"), r.PullPolicy, policies))
	}
	return errs
}
