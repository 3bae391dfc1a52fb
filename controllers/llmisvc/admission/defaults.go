package admission

import (
	"context"
	"encoding/json"

	"github.com/go-openapi/jsonpointer"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/admit"
)

// defaultable is the part of a service that has defaults. It is the same in both versions.
type defaultable struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec *struct {
		Model *struct {
			Name string `json:"name"`
		} `json:"model"`
		Router struct {
			Route struct {
				Group string `json:"group"`
			} `json:"route"`
		} `json:"router"`
	} `json:"spec"`
}

// defaulter fills in the model's name, and keeps the label of the route's group. It patches only
// those, since a round trip through the Go types would change other parts of the spec.
func defaulter() *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		var svc defaultable
		if json.Unmarshal(req.Object.Raw, &svc) != nil || svc.Spec == nil || svc.DeletionTimestamp != nil {
			return admission.Allowed("") // Validation names the fault.
		}
		patch := svc.groupLabel()
		if req.Operation == admissionv1.Create || admit.ChangesSpec(req) {
			patch = append(patch, svc.modelName()...)
		}
		return admission.Patched("", patch...)
	})}
}

func (svc *defaultable) modelName() []jsonpatch.Operation {
	switch model := svc.Spec.Model; {
	case svc.Name == "" || (model != nil && model.Name != ""):
		return nil
	case model == nil:
		return []jsonpatch.Operation{jsonpatch.NewOperation("add", "/spec/model", v1alpha2.LLMModelSpec{Name: &svc.Name})}
	}
	return []jsonpatch.Operation{jsonpatch.NewOperation("add", "/spec/model/name", svc.Name)}
}

func (svc *defaultable) groupLabel() []jsonpatch.Operation {
	group, path := svc.Spec.Router.Route.Group, "/metadata/labels/"+jsonpointer.Escape(v1alpha2.RoutingGroupLabel)
	switch label, labelled := svc.Labels[v1alpha2.RoutingGroupLabel]; {
	case group == "" && labelled:
		return []jsonpatch.Operation{jsonpatch.NewOperation("remove", path, nil)}
	case group == label || len(validation.IsValidLabelValue(group)) > 0: // The schema refuses such a group.
		return nil
	case svc.Labels == nil:
		return []jsonpatch.Operation{jsonpatch.NewOperation("add", "/metadata/labels", map[string]string{v1alpha2.RoutingGroupLabel: group})}
	}
	return []jsonpatch.Operation{jsonpatch.NewOperation("add", path, group)}
}
