package servingruntime

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/restore"
)

// ReasonNotRestored is the reason of the error for a restored service whose runtime is not back yet.
const ReasonNotRestored = "WaitingForRuntime"

// IsAutomatic reports whether Berth chooses the runtime of a normalized service.
func IsAutomatic(svc *v1beta1.InferenceService) bool {
	model := svc.Spec.Predictor.Model
	return model != nil && strings.TrimSpace(ptr.Deref(model.Runtime, "")) == ""
}

func (r Runtime) ref() string { return strings.Replace(r.String(), " ", "/", 1) }

func hasLoaded(svc *v1beta1.InferenceService) bool {
	states := svc.Status.ModelStatus.States
	return states != nil && (states.Active == v1beta1.Loaded || states.Active == v1beta1.Standby)
}

// keptRuntime returns the ref of the runtime that has loaded svc's model, or nothing. A newer, better
// runtime does not take over from it, since that would restart a model whose owner changed nothing.
func keptRuntime(svc *v1beta1.InferenceService) string {
	switch notes := restore.Of(svc); {
	case notes.KeepRuntime:
		return notes.Runtime
	case !hasLoaded(svc):
		return ""
	case svc.Status.ServingRuntimeName != "":
		return "ServingRuntime/" + svc.Status.ServingRuntimeName
	}
	return "ClusterServingRuntime/" + svc.Status.ClusterServingRuntimeName
}

// awaitRestored fails while a restored service's runtime is absent. Once status names a runtime, a missing one has been deleted.
func awaitRestored(svc *v1beta1.InferenceService, kept string, all []Runtime) error {
	if kept == "" || svc.Status.ServingRuntimeName+svc.Status.ClusterServingRuntimeName != "" || hasLoaded(svc) ||
		slices.ContainsFunc(all, func(r Runtime) bool { return r.ref() == kept }) {
		return nil
	}
	return failure.Stall(ReasonNotRestored, "the service ran on %s before it was restored or copied; create that, or name another in spec.predictor.model.runtime", kept)
}

// Note records a service's runtime, if Berth chose it, so that a restore can wait for it.
func Note(notes *restore.Notes, svc *v1beta1.InferenceService, chosen Runtime, stopped bool) {
	if !IsAutomatic(svc) {
		notes.Runtime, notes.KeepRuntime = "", false
		return
	}
	notes.KeepRuntime = keptRuntime(svc) == chosen.ref() && (stopped || !hasLoaded(svc))
	notes.Runtime = chosen.ref()
}

// NoteAtCreation is Note for admission, which saves the controller a write for each service. A new
// object that has the note already comes from a backup.
func NoteAtCreation(ctx context.Context, cache client.Reader, svc *v1beta1.InferenceService) error {
	notes := restore.Of(svc)
	if notes.KeepRuntime = notes.Runtime != ""; !notes.KeepRuntime && IsAutomatic(svc) {
		all, err := List(ctx, cache, svc.Namespace)
		if err != nil {
			return err
		}
		if chosen, err := Select(svc, all); err == nil { // The controller reports a failure.
			notes.Runtime = chosen.ref()
		}
	}
	if text := notes.String(); text != "" {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, serving.RestoreAnnotation, text)
	}
	return nil
}
