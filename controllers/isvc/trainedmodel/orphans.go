package trainedmodel

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/conditions"
)

// hostedAnnotation, in a model's status, has hostedMark once the model's service has been seen.
const hostedAnnotation = "berth.serving.kserve.io/hosted"

// hostedMark changes if the model names another service. It also changes in a restore, even if status comes back.
func hostedMark(m *v1alpha1.TrainedModel) string { return string(m.UID) + "/" + hostOf(m) }

// orphans deletes the models of a service that has been deleted. Those whose service has never
// been there wait for it, since a restore or a GitOps tool may bring it at any time.
func (r *reconciler) orphans(ctx context.Context, service client.ObjectKey, models []v1alpha1.TrainedModel) error {
	if len(models) == 0 {
		return nil
	}
	// The cache may be behind, and a deletion cannot be undone. If so, the service's event is on its way.
	if exists, err := r.exists(ctx, service); exists || err != nil {
		return err
	}
	return forEach(models, func(m v1alpha1.TrainedModel) error {
		switch {
		case m.DeletionTimestamp != nil:
			return r.dropFinalizer(ctx, &m)
		case m.Status.Annotations[hostedAnnotation] != hostedMark(&m):
			return r.publish(ctx, &m, m.Labels, waitingStatus(&m, metav1.Now()))
		}
		r.events.Eventf(&m, nil, corev1.EventTypeNormal, "InferenceServiceNotFound", "Delete", "Deleting the model, since InferenceService %s was deleted", service.Name)
		return client.IgnoreNotFound(r.view.GetClient().Delete(ctx, &m, client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}))
	})
}

func waitingStatus(m *v1alpha1.TrainedModel, now metav1.Time) v1alpha1.TrainedModelStatus {
	var set conditions.Set
	set.Require(v1alpha1.InferenceServiceReady, "", conditions.False(reasonNotReady,
		fmt.Sprintf("InferenceService %s does not exist; create it, or correct spec.inferenceService", hostOf(m))))
	status := v1alpha1.TrainedModelStatus{Status: *m.Status.Status.DeepCopy()}
	set.Commit(&status.Status, m.Generation, now)
	return status
}

func (r *reconciler) exists(ctx context.Context, service client.ObjectKey) (bool, error) {
	if len(validation.IsDNS1123Subdomain(service.Name)) > 0 {
		return false, nil // nothing can have this name
	}
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(v1beta1.GroupVersion.WithKind("InferenceService"))
	err := r.view.GetAPIReader().Get(ctx, service, live)
	return err == nil && live.DeletionTimestamp == nil, client.IgnoreNotFound(err)
}
