package settings

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Agent is the key agent, which describes the sidecar's container.
type Agent struct {
	Resources
	Image string `json:"image"`
}

// Logger is the key logger. It holds the defaults of a component's logger.
type Logger struct {
	DefaultURL    string `json:"defaultUrl"`
	CABundle      string `json:"caBundle"`
	CACertFile    string `json:"caCertFile"`
	TLSSkipVerify Switch `json:"tlsSkipVerify"`
	MarshallerURL string `json:"marshallerUrl"`
	BatchSize     Text   `json:"batchSize"`
	BatchInterval Text   `json:"batchInterval"`
	Storage       struct {
		Path           string          `json:"path"`
		Parameters     map[string]Text `json:"parameters"`
		ServiceAccount string          `json:"serviceAccountName"`
	} `json:"storage"`
}

// Router is the key router, which describes the pods of an InferenceGraph.
type Router struct {
	Resources
	Image       string            `json:"image"`
	PullPolicy  corev1.PullPolicy `json:"imagePullPolicy"`
	PullSecrets []string          `json:"imagePullSecrets"`
	Headers     struct {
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
