package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/controllers/llmisvc/llmconfig"
)

// withDeletion protects the cluster's presets while services use them. Other configs have a
// finalizer instead. A preset cannot, since it would outlast the uninstall of its manager.
func (v validator) withDeletion(webhook *admission.Webhook) *admission.Webhook {
	others := webhook.Handler
	webhook.Handler = admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		if req.Operation != admissionv1.Delete {
			return others.Handle(ctx, req)
		}
		var config metav1.PartialObjectMetadata // A request for a whole collection has no name.
		if err := json.Unmarshal(req.OldObject.Raw, &config); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		return v.deletion(ctx, client.ObjectKeyFromObject(&config))
	})
	return webhook
}

func (v validator) deletion(ctx context.Context, config client.ObjectKey) admission.Response {
	system := v.settings.Namespace()
	if !llmconfig.IsSharedPreset(config, system) {
		return admission.Allowed("")
	}
	users, err := llmconfig.Users(ctx, v.client, config, system)
	switch {
	case err != nil:
		return admission.Errored(http.StatusInternalServerError, err)
	case len(users) == 0:
		return admission.Allowed("")
	}
	inUse := fmt.Sprintf("%s is a preset that %s", config.Name, llmconfig.DescribeUsers(users))
	if v.ProtectPresets {
		return admission.Denied(inUse + "; delete those first, or set the manager's variable PREVENT_WELL_KNOWN_CONFIG_DELETION to false")
	}
	return admission.Allowed("").WithWarnings(inUse + "; they keep running, but cannot be changed until it is back")
}
