package manifest

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

var (
	sinkSchemes  = []string{"http", "https", "s3", "gs", "abfs", "abfss"}
	storeFormats = []string{"json", "csv", "parquet"}
)

// IsMultiModel reports whether a normalized service gets its models from TrainedModels.
func IsMultiModel(svc *v1beta1.InferenceService) bool {
	p := &svc.Spec.Predictor
	if m := p.Model; m != nil {
		return strings.TrimSpace(ptr.Deref(m.StorageURI, "")) == "" && m.Storage == nil && len(p.StorageURIs) == 0 && m.ModelFormat.Name != "huggingface"
	}
	if len(p.Containers) == 0 {
		return false
	}
	v := podspec.EnvVar(&p.Containers[0], "MULTI_MODEL_SERVER")
	return v != nil && strings.EqualFold(strings.TrimSpace(v.Value), "true")
}

// ModelConfigName is the name of the ConfigMap that lists a multi-model service's models.
func ModelConfigName(service string) string { return "modelconfig-" + service + "-0" }

// Sidecar returns what the part wants of the agent container.
func (p Part) Sidecar() modelpod.Sidecar {
	s := modelpod.Sidecar{Logger: p.Logger}.WithStoreOf(p.service.Spec.Predictor.Logger)
	if p.Type != v1beta1.ExplainerComponent {
		s.Batcher = p.Batcher
	}
	if p.Type == v1beta1.PredictorComponent && IsMultiModel(p.service) {
		s.Models = ModelConfigName(p.service.Name)
	}
	return s
}

func (c *checker) checkSidecar(p Part) {
	if p.Logger != nil {
		c.checkLogger(p, p.Path().Child("logger"))
	}
	if b, at := p.Batcher, p.Path().Child("batcher"); b != nil {
		c.checkPositive(at.Child("maxBatchSize"), b.MaxBatchSize)
		c.checkPositive(at.Child("maxLatency"), b.MaxLatency)
		if ptr.Deref(b.Timeout, 0) < 0 {
			c.refuse(field.Invalid(at.Child("timeout"), *b.Timeout, "must not be negative"))
		}
	}
	s := p.Sidecar()
	if s.IsEmpty() {
		return
	}
	if podspec.Container(p.Pod.Containers, sidecarapi.Container) != nil {
		c.warn(p.Path().Child("containers"), "has one named %s, which must do the sidecar's work on port %d; rename it to get Berth's", sidecarapi.Container, sidecarapi.Port)
	}
	if server := p.Server(); server != nil && len(server.Ports) > 0 && slices.Contains([]int32{sidecarapi.Port, sidecarapi.AdminPort}, server.Ports[0].ContainerPort) {
		c.refuse(field.Forbidden(p.Path(), "the sidecar listens on ports 9081 and 9082; move the server to another"))
	}
}

func (c *checker) checkPositive(at *field.Path, n *int32) {
	if ptr.Deref(n, 1) < 1 {
		c.refuse(field.Invalid(at, *n, "must be at least 1"))
	}
}

func (c *checker) checkLogger(p Part, at *field.Path) {
	l := p.Logger
	if l.Mode == "" {
		c.refuse(field.Required(at.Child("mode"), "give all, request or response"))
	} else if modes := []v1beta1.LoggerMode{v1beta1.LogAll, v1beta1.LogRequest, v1beta1.LogResponse}; !slices.Contains(modes, l.Mode) {
		c.refuse(field.NotSupported(at.Child("mode"), l.Mode, modes)) // The CRD does not see a canary's.
	}
	c.checkURL(at.Child("url"), l.URL, sinkSchemes)
	c.checkURL(at.Child("marshallerUrl"), l.MarshallerURL, sinkSchemes[:2])
	c.checkPositive(at.Child("batchSize"), l.BatchSize)
	if interval := strings.TrimSpace(ptr.Deref(l.BatchInterval, "")); interval != "" {
		if d, err := time.ParseDuration(interval); err != nil || d < 0 {
			c.refuse(field.Invalid(at.Child("batchInterval"), interval, "must be a duration such as 5s"))
		}
	}
	for i, name := range l.MetadataHeaders {
		if !httpguts.ValidHeaderFieldName(strings.TrimSpace(name)) {
			c.refuse(field.Invalid(at.Child("metadataHeaders").Index(i), name, "must be the name of one header"))
		}
	}
	s := l.Storage
	if s == nil {
		return
	}
	if s.Path == nil || s.Key == nil || s.Parameters == nil {
		c.refuse(field.Required(at.Child("storage"), "give path, key and parameters"))
	}
	builtIn := p.Sidecar().Logger.MarshallerURL == nil && c.settings.Logger.MarshallerURL == ""
	if format := strings.ToLower(strings.TrimSpace(s.Parameters["format"])); builtIn && format != "" && !slices.Contains(storeFormats, format) {
		c.refuse(field.NotSupported(at.Child("storage", "parameters").Key("format"), format, storeFormats))
	}
}

// checkURL does not repeat the URL, which may hold a token.
func (c *checker) checkURL(at *field.Path, text *string, schemes []string) {
	given := strings.TrimSpace(ptr.Deref(text, ""))
	if u, err := url.Parse(given); given != "" && (err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme)) {
		c.refuse(field.Invalid(at, field.OmitValueType{}, "must be a URL with a host, and one of the schemes "+strings.Join(schemes, ", ")))
	}
}

func (c *checker) warnOfIdleSidecar(p Part, idle idler) {
	if c.mode == v1beta1.ModelMesh && p.Type == v1beta1.PredictorComponent {
		idle(p.Logger != nil, "logger", "ModelMesh runs the predictor")
		idle(p.Batcher != nil, "batcher", "ModelMesh runs the predictor")
		return
	}
	idle(p.Batcher != nil && p.Type == v1beta1.ExplainerComponent, "batcher", "only predictions are batched")
	// The other components take these from the predictor.
	stores := func(p Part) bool { return p.Sidecar().LogsToStore(c.settings) }
	if l := p.Logger; l != nil && !stores(p) && (p.Type != v1beta1.PredictorComponent || !slices.ContainsFunc(Parts(c.svc), stores)) {
		const why = "the url is not a blob store"
		idle(l.Storage != nil, "logger.storage", why)
		idle(l.MarshallerURL != nil, "logger.marshallerUrl", why)
		idle(l.BatchSize != nil, "logger.batchSize", why)
		idle(l.BatchInterval != nil, "logger.batchInterval", why)
	}
}
