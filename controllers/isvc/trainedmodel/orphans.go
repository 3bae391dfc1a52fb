package trainedmodel

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// grace is how long a new model waits for its service, which may come later in the same kubectl apply.
const grace = 10 * time.Second

// orphans deletes the models of a service that has gone, or never came.
func (r *reconciler) orphans(ctx context.Context, service client.ObjectKey, models []v1alpha1.TrainedModel) (reconcile.Result, error) {
	if len(models) == 0 {
		return reconcile.Result{}, nil
	}
	// The cache may be behind, and a deletion cannot be undone. If so, the service's event is on its way.
	if exists, err := r.exists(ctx, service); exists || err != nil {
		return reconcile.Result{}, err
	}
	waits := func(m v1alpha1.TrainedModel) bool {
		return m.Labels[v1alpha1.HostLabel] != service.Name && time.Since(m.CreationTimestamp.Time) < grace
	}
	var result reconcile.Result
	if slices.ContainsFunc(models, waits) {
		result.RequeueAfter = grace / 5
	}
	err := forEach(models, func(m v1alpha1.TrainedModel) error {
		switch {
		case m.DeletionTimestamp != nil:
			return r.release(ctx, &m)
		case waits(m):
			var set conditions.Set
			set.Require(v1alpha1.InferenceServiceReady, "", conditions.False(reasonNotReady,
				fmt.Sprintf("InferenceService %s does not exist, and without it this model is deleted after %s", service.Name, grace)))
			status := v1alpha1.TrainedModelStatus{Status: *m.Status.Status.DeepCopy()}
			set.Commit(&status.Status, m.Generation, metav1.Now())
			return r.publish(ctx, &m, m.Labels, status)
		}
		r.events.Eventf(&m, nil, corev1.EventTypeNormal, "InferenceServiceNotFound", "Delete",
			"Deleting the model, since InferenceService %s does not exist", service.Name)
		return client.IgnoreNotFound(r.view.GetClient().Delete(ctx, &m, client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}))
	})
	if err != nil {
		return failure.Result(err)
	}
	return result, nil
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
