package inferenceservice

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// Defaulter returns the mutating webhook.
func Defaulter(cache client.Reader, store *settings.Store) *admission.Webhook {
	return admit.Defaulter(func(ctx context.Context, old, svc *v1beta1.InferenceService) error {
		cfg, err := store.Get(ctx)
		if err != nil {
			return err
		}
		if manifest.SetDefaults(old, svc, cfg); old != nil || manifest.Mode(svc, cfg) == v1beta1.ModelMesh {
			return nil
		}
		return servingruntime.NoteAtCreation(ctx, cache, svc)
	})
}

// Validator returns the validating webhook.
func Validator(cache client.Reader, store *settings.Store) *admission.Webhook {
	return admit.Validator(func(ctx context.Context, old, svc *v1beta1.InferenceService) (admit.Verdict, error) {
		cfg, err := engine.SettingsWithActivator(ctx, cache, store)
		if err != nil {
			return admit.Verdict{}, err
		}
		verdict := manifest.Validate(old, svc, cfg)
		if manifest.Mode(svc, cfg) != v1beta1.ModelMesh || (old != nil && manifest.Mode(old, cfg) == v1beta1.ModelMesh && equality.Semantic.DeepEqual(old.Spec, svc.Spec)) {
			return verdict, nil // A service from before a policy can still be annotated, and lose its finalizers.
		}
		policies, err := signaturepolicy.Find(ctx, cache, func(client.Object) bool { return true }, client.ObjectKeyFromObject(svc))
		if len(policies) > 0 {
			verdict.Errors = append(verdict.Errors, field.Forbidden(field.NewPath("spec", "predictor"), refuseMesh(policies).Error()))
		}
		return verdict, err
	})
}

func refuseMesh(policies signaturepolicy.Policies) error {
	return policies.Refuse("ModelMesh checks none; choose the deployment mode Standard or Knative")
}
