// Package pod completes the model pods whose template cannot be complete: Knative's, and those
// that KServe wrote. Pods from Berth's Standard templates start without it.
package pod

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// Mutator returns the webhook that mounts a pod's model and adds its sidecar.
func Mutator(mgr *manager.Manager) *admission.Webhook {
	return webhook(func(ctx context.Context, namespace string, pod *corev1.PodTemplateSpec) error {
		if _, complete := pod.Labels[modelpod.TemplateLabel]; complete {
			return nil
		}
		cfg, err := mgr.Settings.Get(ctx)
		if err != nil {
			return err
		}
		modelpod.Decorate(pod, cfg)
		if err := mountModel(ctx, mgr, namespace, pod, cfg); err != nil {
			return err
		}
		return addSidecar(ctx, mgr, namespace, pod, cfg)
	})
}

func mountModel(ctx context.Context, mgr *manager.Manager, namespace string, pod *corev1.PodTemplateSpec, cfg *settings.Settings) error {
	role, service := roleOf(pod, cfg), client.ObjectKey{Namespace: namespace, Name: pod.Labels[v1beta1.ServiceLabel]}
	if signaturepolicy.RulesOf(pod) != "" || (!modelpod.NeedsWebhook(pod) && role != modelmount.ServesMany) {
		return nil
	}
	files, cfg, err := modelpod.Deferred(pod, cfg)
	if err != nil {
		return err
	}
	// Credentials are read live, since only the leader keeps track of them.
	inputs, err := modelmount.Gatherer{Cache: mgr.GetCache(), Objects: mgr.GetAPIReader(), Settings: cfg}.Gather(ctx, namespace, pod, files)
	if err != nil {
		return err
	}
	if inputs.Policies, err = signaturepolicy.Find(ctx, mgr.GetCache(), func(client.Object) bool { return true }, service); err != nil {
		return err
	}
	if inputs.Role = role; pod.Labels[modelversion.KeyLabel] != "" {
		inputs.Hold = modelversion.Hold{ConfigMap: modelversion.ConfigMapName(inferenceservice.Kind, service.Name), Key: pod.Labels[modelversion.KeyLabel]}
	}
	mounted, err := modelmount.Inject(pod, namespace, files, inputs, cfg)
	return cmp.Or(err, mounted.AccessError)
}

func roleOf(pod *corev1.PodTemplateSpec, cfg *settings.Settings) modelmount.Role {
	sidecar, _, _ := modelpod.DeferredSidecar(pod, cfg, func() *v1beta1.LoggerSpec { return nil }) // addSidecar reports a fault.
	return sidecar.RoleIn(v1beta1.ComponentType(pod.Labels[v1beta1.ComponentLabel]))
}

func addSidecar(ctx context.Context, mgr *manager.Manager, namespace string, pod *corev1.PodTemplateSpec, cfg *settings.Settings) error {
	sidecar, cfg, err := modelpod.DeferredSidecar(pod, cfg, func() *v1beta1.LoggerSpec {
		var svc v1beta1.InferenceService
		// Without its service, a pod gets the cluster's settings.
		_ = mgr.GetCache().Get(ctx, client.ObjectKey{Namespace: namespace, Name: pod.Labels[v1beta1.ServiceLabel]}, &svc)
		return svc.Spec.Predictor.Logger
	})
	if err != nil {
		return err
	}
	access, err := sidecar.Gather(ctx, mgr.GetAPIReader(), namespace, pod, cfg)
	if err != nil {
		return err
	}
	sidecar.Inject(pod, namespace, access, cfg)
	return access.Fault
}

// IstioMutator returns the webhook that lets a download through Istio's CNI.
func IstioMutator() *admission.Webhook {
	return webhook(func(_ context.Context, _ string, pod *corev1.PodTemplateSpec) error {
		modelpod.PassIstioCNI(pod)
		return nil
	})
}

// webhook patches in what edit did. Fields that are newer than this build stay untouched, since
// neither side of the comparison has them.
func webhook(edit func(ctx context.Context, namespace string, pod *corev1.PodTemplateSpec) error) *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		var original corev1.PodTemplateSpec // a pod without its status
		if err := json.Unmarshal(req.Object.Raw, &original); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		edited := original.DeepCopy()
		if err := edit(ctx, req.Namespace, edited); err != nil {
			return admission.Denied(err.Error())
		}
		patch, err := diff(&original, edited)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
		return admission.Patched("", patch...)
	})}
}

func diff(from, to *corev1.PodTemplateSpec) ([]jsonpatch.Operation, error) {
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreatePatch(before, after)
}
