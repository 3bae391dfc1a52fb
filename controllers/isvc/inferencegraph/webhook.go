package inferencegraph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/internal/contract/graph"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/settings"
)

var (
	nodesPath       = field.NewPath("spec", "nodes")
	annotationsPath = field.NewPath("metadata", "annotations")
)

// Validator returns the validating webhook.
func Validator(store *settings.Store) *admission.Webhook {
	return admit.Validator(func(ctx context.Context, _, g *v1alpha1.InferenceGraph) (admit.Verdict, error) {
		cfg, err := store.Get(ctx)
		if err != nil {
			return admit.Verdict{}, err
		}
		return validate(g, cfg), nil
	})
}

func validate(g *v1alpha1.InferenceGraph, cfg *settings.Settings) admit.Verdict {
	mode := modeOf(g, cfg)
	verdict := manifest.ValidateScaling(asPart(g, corev1.PodSpec{}), mode, cfg)
	verdict.Errors = append(validateSpec(g), verdict.Errors...)
	if _, err := routerContainer(g, cfg.Router); err != nil {
		verdict.Errors = append(verdict.Errors, field.Forbidden(field.NewPath("spec"), err.Error()))
	}
	t := ptr.Deref(g.Spec.RouterTimeouts, v1alpha1.RouterTimeouts{})
	names := []string{"serverRead", "serverWrite", "serverIdle", "serviceClient"}
	for i, seconds := range []*int64{t.ServerRead, t.ServerWrite, t.ServerIdle, t.ServiceClient} {
		if ptr.Deref(seconds, 0) < 0 {
			verdict.Errors = append(verdict.Errors, field.Invalid(field.NewPath("spec", "routerTimeouts", names[i]), *seconds, "must be seconds, or 0 for no limit"))
		}
	}
	verdict.Warnings = slices.Concat(graph.Warnings(g.Spec.Nodes, nodesPath), verdict.Warnings, idleFields(g, mode))
	return verdict
}

// validateSpec holds the rules without which nothing can be rendered. The controller checks them
// too, for a graph that was stored before they existed.
func validateSpec(g *v1alpha1.InferenceGraph) (errs field.ErrorList) {
	if len(validation.IsDNS1035Label(g.Name)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), g.Name,
			"must be at most 63 lower-case letters, digits and hyphens, start with a letter, and not end with a hyphen"))
	}
	if given := strings.TrimSpace(g.Annotations[serving.DeploymentModeAnnotation]); given != "" {
		if _, known := v1beta1.ParseDeploymentMode(given); !known {
			errs = append(errs, field.NotSupported(annotationsPath.Key(serving.DeploymentModeAnnotation), given, []v1beta1.DeploymentMode{v1beta1.Standard, v1beta1.Knative}))
		}
	}
	// A graph has no field for KEDA's metrics.
	classes := []v1beta1.AutoscalerClass{v1beta1.AutoscalerHPA, v1beta1.AutoscalerExternal, v1beta1.AutoscalerNone}
	if class := asPart(g, corev1.PodSpec{}).Class(); !slices.Contains(classes, class) {
		errs = append(errs, field.NotSupported(annotationsPath.Key(serving.AutoscalerClassAnnotation), class, classes))
	}
	if _, err := maxBody(g); err != nil {
		errs = append(errs, field.Invalid(annotationsPath.Key(v1alpha1.MaxBodyAnnotation), g.Annotations[v1alpha1.MaxBodyAnnotation], err.Error()))
	}
	return append(errs, graph.Validate(g.Spec.Nodes, nodesPath)...)
}

// maxBody returns the graph's own limit in bytes, or 0.
func maxBody(g *v1alpha1.InferenceGraph) (int64, error) {
	text := strings.TrimSpace(g.Annotations[v1alpha1.MaxBodyAnnotation])
	if text == "" {
		return 0, nil
	}
	limit, err := serving.ParseQuantity(text)
	if err != nil || limit.CmpInt64(1<<10) < 0 || limit.CmpInt64(4<<30) > 0 {
		return 0, errors.New("must be a quantity from 1Ki to 4Gi")
	}
	return limit.Value(), nil
}

func idleFields(g *v1alpha1.InferenceGraph, mode v1beta1.DeploymentMode) (warnings []string) {
	idle := func(applies bool, at any, why string) {
		if applies {
			warnings = append(warnings, fmt.Sprintf("%v has no effect: %s", at, why))
		}
	}
	standard := mode == v1beta1.Standard
	idle(standard && g.Spec.TimeoutSeconds != nil, "spec.timeout", "it is for Knative mode; use routerTimeouts")
	idle(g.Annotations[v1beta1.WorkloadAnnotation] != "", annotationsPath.Key(v1beta1.WorkloadAnnotation), "a router is always a Deployment")
	stop := strings.TrimSpace(g.Annotations[serving.StopAnnotation])
	idle(stop != "" && !enabled(g, serving.StopAnnotation) && !strings.EqualFold(stop, "false"), annotationsPath.Key(serving.StopAnnotation), `only "true" turns it on`)
	return warnings
}
