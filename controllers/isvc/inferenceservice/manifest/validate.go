package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

var annotationsPath = field.NewPath("metadata", "annotations")

// A checker collects the findings about one service.
type checker struct {
	admit.Verdict
	svc      *v1beta1.InferenceService
	settings *settings.Settings
	mode     v1beta1.DeploymentMode
}

func (c *checker) refuse(errs ...*field.Error) { c.Errors = append(c.Errors, errs...) }

func (c *checker) warn(at *field.Path, format string, args ...any) {
	c.Warnings = append(c.Warnings, at.String()+" "+fmt.Sprintf(format, args...))
}

// Validate checks a service that has its defaults. On creation, old is nil.
func Validate(old, svc *v1beta1.InferenceService, cfg *settings.Settings) admit.Verdict {
	c := &checker{svc: svc.DeepCopy(), settings: cfg, mode: Mode(svc, cfg)}
	if len(validation.IsDNS1035Label(svc.Name)) > 0 {
		c.refuse(field.Invalid(field.NewPath("metadata", "name"), svc.Name,
			"must be at most 63 lower-case letters, digits and hyphens, start with a letter, and not end with a hyphen"))
	}
	c.checkMode(old)
	c.checkPredictor()
	Normalize(c.svc)
	c.checkPredictorName()
	for _, part := range Parts(c.svc) {
		c.checkServer(part)
		c.checkStorage(part)
		c.checkScaling(part)
		c.checkSidecar(part)
		c.checkAnnotations(part)
		c.warnOfIdleFields(part)
	}
	c.checkWorker()
	c.checkPlaceholders()
	c.warnOfIdleMetadata()
	c.checkCanaries()
	c.checkVisibility()
	return c.Verdict
}

func (c *checker) checkMode(old *v1beta1.InferenceService) {
	given, annotated := c.svc.Annotations[serving.DeploymentModeAnnotation]
	if !annotated {
		return
	}
	at := annotationsPath.Key(serving.DeploymentModeAnnotation)
	mode, known := v1beta1.ParseDeploymentMode(strings.TrimSpace(given))
	switch {
	case !known:
		c.refuse(field.NotSupported(at, given, []v1beta1.DeploymentMode{v1beta1.Standard, v1beta1.Knative, v1beta1.ModelMesh}))
	case old != nil && old.Status.DeploymentMode != "" && mode != Mode(old, c.settings):
		c.refuse(field.Invalid(at, given, fmt.Sprintf("cannot be changed from %s; delete the service and create it again", Mode(old, c.settings))))
	}
}

func (c *checker) checkPredictor() {
	p, at := &c.svc.Spec.Predictor, field.NewPath("spec", "predictor")
	var servers []string
	for _, s := range shorthands(p) {
		servers = append(servers, s.format)
	}
	if p.Model != nil {
		servers = append(servers, "model")
		if strings.TrimSpace(p.Model.ModelFormat.Name) == "" {
			c.refuse(field.Required(at.Child("model", "modelFormat", "name"), "give the model's format, such as sklearn"))
		}
		if p.Model.Name != "" {
			c.refuse(field.Forbidden(at.Child("model", "name"), "remove it; the model takes the service's name, and its container is kserve-container"))
		}
	}
	if podspec.Container(p.Containers, v1beta1.ServerContainer) != nil || (len(servers) == 0 && len(p.Containers) == 1) {
		servers = append(servers, "a container named kserve-container")
	}
	switch {
	case len(servers) == 0:
		c.refuse(field.Required(at, "give a model, or containers with one named kserve-container"))
	case len(servers) > 1:
		c.refuse(field.Forbidden(at, "has "+strings.Join(servers, " and ")+"; keep one"))
	}

	for i := range p.Containers {
		container, at := &p.Containers[i], at.Child("containers").Index(i).Child("env")
		if container.Name == v1beta1.TransformerContainer && podspec.EnvVar(container, modelmount.URIVariable) != nil {
			c.refuse(field.Forbidden(at, "STORAGE_URI belongs on kserve-container; this container then gets the same files"))
		}
		if v := podspec.EnvVar(container, "PROTOCOL"); i == 0 && p.Model == nil && v != nil && v.Value != "v1" && v.Value != "v2" {
			c.refuse(field.NotSupported(at.Key("PROTOCOL"), v.Value, []string{"v1", "v2"}))
		}
	}
}

func (c *checker) checkServer(p Part) {
	at := p.Path()
	switch {
	case p.Type == v1beta1.PredictorComponent:
	case p.Server() == nil && p.Type == v1beta1.TransformerComponent:
		c.refuse(field.Required(at.Child("containers"), "give the transformer's container"))
	case p.Server() == nil:
		c.refuse(field.Required(at, "give art or containers"))
	case p.Inline != nil && len(p.Pod.Containers) > 0:
		c.refuse(field.Forbidden(at, "has art and containers; keep one"))
	}
	if p.Inline != nil {
		c.refuse(podspec.ValidateContainer(p.Inline.Container, at.Child(p.Inline.Field))...)
	}
	c.refuse(podspec.ValidateContainers(p.Pod.Containers, at.Child("containers"))...)
	c.refuse(podspec.ValidateContainers(p.Pod.InitContainers, at.Child("initContainers"))...)
}

func (c *checker) checkAnnotations(p Part) {
	c.refuse(metavalidation.ValidateLabels(p.Labels, p.Path().Child("labels"))...)
	c.refuse(apivalidation.ValidateAnnotations(p.Annotations, p.Path().Child("annotations"))...)
	check := func(key, remedy string, valid func(value string) bool) {
		at := annotationsPath
		if p.Annotations[key] != "" {
			at = p.Path().Child("annotations")
		} else if p.Type != v1beta1.PredictorComponent {
			return // the service's own value is reported once
		}
		if value := p.Annotation(key); value != "" && !valid(value) {
			c.refuse(field.Invalid(at.Key(key), value, remedy))
		}
	}
	check(serving.AutoscalerClassAnnotation, "must be hpa, keda, external or none", func(string) bool { return slices.Contains(classes, p.Class()) })
	check(modelmount.UIDAnnotation, "must be a user id such as 1337", func(v string) bool { return settings.Text(v).Count() != nil })
	check(v1beta1.WorkloadAnnotation, "must be Deployment or Rollout", func(v string) bool { return p.UsesRollout() || strings.EqualFold(v, "Deployment") })
	check(v1beta1.PodMonitorAnnotation, "must be true or false", func(v string) bool {
		_, err := strconv.ParseBool(v)
		return err == nil
	})
	check(v1beta1.CanaryDeadlineAnnotation, activation.TimeoutRemedy, func(v string) bool {
		_, ok := activation.ParseTimeout(v)
		return ok
	})
	for _, key := range activation.Annotations {
		remedy := activation.CheckAnnotation(key, p.Annotation(key))
		check(key, remedy, func(string) bool { return remedy == "" })
	}
	if _, err := p.RolloutSteps(); err != nil {
		check(v1beta1.RolloutStepsAnnotation, err.Error(), func(string) bool { return false })
	}
}

func (c *checker) checkVisibility() {
	if serving.IsGatewayOnly(c.svc.Labels) && c.mode != v1beta1.Standard {
		c.refuse(field.Invalid(field.NewPath("metadata", "labels").Key(serving.VisibilityLabel), serving.GatewayOnly, "needs Standard mode; use cluster-local"))
	}
}
