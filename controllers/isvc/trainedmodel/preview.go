package trainedmodel

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/internal/operator/loop"
)

// Preview writes the list of a model's service, and returns the model's status. It is for the
// kubectl plugin, and so asks no pod and deletes nothing.
func Preview(ctx context.Context, s *loop.Scope, m *v1alpha1.TrainedModel) (v1alpha1.TrainedModelStatus, error) {
	svc, now := &v1beta1.InferenceService{}, metav1.NewTime(s.Now)
	if err := s.Cache.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: hostOf(m)}, svc); err != nil {
		return waitingStatus(m, now), client.IgnoreNotFound(err)
	}
	endpoint.Normalize(svc)
	var models v1alpha1.TrainedModelList
	h, err := describe(ctx, s.Cache, svc)
	if err := cmp.Or(err, s.Cache.List(ctx, &models, client.InNamespace(m.Namespace))); err != nil {
		return m.Status, err
	}
	own := slices.DeleteFunc(models.Items, func(other v1alpha1.TrainedModel) bool { return hostOf(&other) != svc.Name })
	claims, err := writeList(ctx, s.Writer, s.References, svc, h, own)
	for _, c := range claims {
		if c.model.Name == m.Name {
			return c.status(h, now), err
		}
	}
	return m.Status, err
}
