package manifest

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// FormatAnnotation repeats the model's format where a runtime's placeholders can see it.
const FormatAnnotation = "modelFormat"

// A shorthand is a predictor field that stands for a model of one format.
type shorthand struct {
	format string
	field  **v1beta1.PredictorExtensionSpec
}

func shorthands(p *v1beta1.PredictorSpec) (given []shorthand) {
	for _, s := range []shorthand{
		{"sklearn", &p.SKLearn}, {"tensorflow", &p.Tensorflow}, {"xgboost", &p.XGBoost}, {"pytorch", &p.PyTorch},
		{"triton", &p.Triton}, {"onnx", &p.ONNX}, {"huggingface", &p.HuggingFace}, {"pmml", &p.PMML},
		{"lightgbm", &p.LightGBM}, {"paddle", &p.Paddle},
	} {
		if *s.field != nil {
			given = append(given, s)
		}
	}
	return given
}

// Normalize rewrites the spec's shorthands. The controller does it again on its copy, since a
// service may have been stored without passing admission.
func Normalize(svc *v1beta1.InferenceService) {
	p := &svc.Spec.Predictor
	p.Name = strings.TrimSpace(p.Name)
	// A shorthand replaces model, because applying its manifest again adds it beside the stored model.
	if given := shorthands(p); len(given) > 0 {
		s := given[0]
		p.Model = &v1beta1.ModelSpec{ModelFormat: v1beta1.ModelFormat{Name: s.format}, PredictorExtensionSpec: **s.field}
		*s.field = nil
		if p.Model.ProtocolVersion == nil && (s.format == "onnx" || s.format == "huggingface") {
			p.Model.ProtocolVersion = new("v2")
		}
	}
	if m := p.Model; m != nil && m.ProtocolVersion == nil && (m.ModelFormat.Name == "triton" || m.ModelFormat.Name == "vLLM") {
		m.ProtocolVersion = new("v2")
	}
	for _, part := range Parts(svc) {
		server := part.Server()
		if server == nil || (part.Type == v1beta1.PredictorComponent && (part.Inline != nil || (len(part.Pod.Containers) > 1 && server.Name != ""))) {
			continue
		}
		server.Name = v1beta1.ServerContainer
	}
}

// SetDefaults completes a service that is about to be stored. On creation, old is nil.
func SetDefaults(old, svc *v1beta1.InferenceService, cfg *settings.Settings) {
	given, annotated := svc.Annotations[serving.DeploymentModeAnnotation]
	if mode, known := v1beta1.ParseDeploymentMode(strings.TrimSpace(given)); known {
		svc.Annotations[serving.DeploymentModeAnnotation] = string(mode)
	} else if mode := Mode(cmp.Or(old, svc), cfg); !annotated && mode != v1beta1.Knative {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, serving.DeploymentModeAnnotation, string(mode))
	}

	// ModelMesh reads the predictor as it was written.
	original := svc.Spec.Predictor.DeepCopy()
	Normalize(svc)
	for _, part := range Parts(svc) {
		withholdToken(old, part, cfg)
		setServerDefaults(part, cfg, old != nil)
	}
	for i := range svc.Spec.Canary {
		setCanaryDefaults(&svc.Spec.Canary[i].Predictor, cfg, old != nil)
	}
	if given == string(v1beta1.ModelMesh) {
		original.AutomountServiceAccountToken = svc.Spec.Predictor.AutomountServiceAccountToken
		svc.Spec.Predictor = *original
	} else {
		annotateFormat(old, svc)
	}
}

// setCanaryDefaults gives a canary's own server the resources that it would get as the predictor, so that its promotion restarts nothing.
func setCanaryDefaults(p *v1beta1.PredictorSpec, cfg *settings.Settings, update bool) {
	if p.Model == nil && len(shorthands(p)) == 0 {
		// The copy shares its containers with p.
		setServerDefaults(Parts(&v1beta1.InferenceService{Spec: v1beta1.InferenceServiceSpec{Predictor: *p}})[0], cfg, update)
	}
}

// withholdToken applies the setting to new components. One that was stored without it keeps its
// token, or an edit that only scales it would restart it.
func withholdToken(old *v1beta1.InferenceService, part Part, cfg *settings.Settings) {
	predates := func(p Part) bool { return p.Type == part.Type && p.Pod.AutomountServiceAccountToken == nil }
	if bool(cfg.Security.MountServiceAccountToken) || (old != nil && slices.ContainsFunc(Parts(old), predates)) {
		return
	}
	part.Pod.AutomountServiceAccountToken = cmp.Or(part.Pod.AutomountServiceAccountToken, new(false))
}

func setServerDefaults(part Part, cfg *settings.Settings, update bool) {
	server := part.Server()
	if server == nil || (part.Type == v1beta1.PredictorComponent && part.Inline != nil) {
		return // a model's resources come from its runtime
	}
	defaults := cfg.InferenceService.Resources.Requirements()
	if update {
		forgetOutgrownDefaults(&server.Resources, defaults)
	}
	server.Resources = podspec.FillResources(server.Resources, defaults)
	if part.Inline != nil && part.service.Spec.Explainer.ART.RuntimeVersion == nil {
		part.service.Spec.Explainer.ART.RuntimeVersion = new(string(cfg.Explainers.ART.DefaultVersion))
	}
}

// forgetOutgrownDefaults removes a stored default that an edit has put on the wrong side of its
// counterpart. The owner never wrote it, so it should not make the edit fail.
func forgetOutgrownDefaults(r *corev1.ResourceRequirements, defaults corev1.ResourceRequirements) {
	for name, request := range r.Requests {
		switch limit, set := r.Limits[name]; {
		case !set || request.Cmp(limit) <= 0:
		case limit.Equal(defaults.Limits[name]):
			delete(r.Limits, name)
		case request.Equal(defaults.Requests[name]):
			delete(r.Requests, name)
		}
	}
}

// annotateFormat keeps the annotation in step with the model, unless the owner gave it another value.
func annotateFormat(old, svc *v1beta1.InferenceService) {
	model := svc.Spec.Predictor.Model
	if model == nil {
		return
	}
	present, set := svc.Annotations[FormatAnnotation]
	if !set || (old != nil && old.Spec.Predictor.Model != nil && present == old.Spec.Predictor.Model.ModelFormat.Name) {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, FormatAnnotation, model.ModelFormat.Name)
	}
}
