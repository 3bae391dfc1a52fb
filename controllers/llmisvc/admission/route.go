package admission

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
)

// tryRoute has the API server judge a route that the service spells out, in a dry run. The rules
// are then those of the cluster's own Gateway API. Whatever else goes wrong is left to status.
func (v validator) tryRoute(ctx context.Context, composer compose.Composer, svc *v1alpha2.LLMInferenceService) (errs field.ErrorList) {
	if rules.HTTP(&svc.Spec).Spec == nil {
		return nil
	}
	composed, err := composer.Compose(ctx, svc, false)
	if err != nil {
		return nil
	}
	resolved, err := render.New(svc, composed, composer.Settings, render.Facts{})
	if err != nil {
		return nil
	}
	err = v.dryRun.Create(ctx, resolved.HTTPRoute(&gatewayv1.HTTPRoute{}, render.Gateways{}), client.DryRunAll)
	refusal, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return nil
	}
	for _, cause := range refusal.ErrStatus.Details.Causes {
		if strings.HasPrefix(cause.Field, "spec") {
			errs = append(errs, field.Invalid(rules.RoutePath.Child(cause.Field), field.OmitValueType{}, strings.TrimPrefix(cause.Message, "Invalid value: ")))
		}
	}
	return errs
}
