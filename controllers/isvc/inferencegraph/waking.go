package inferencegraph

import (
	"context"
	"math"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
)

// defaultWriteSeconds is the router's own default for routerTimeouts.serverWrite.
const defaultWriteSeconds = 60

// allowForWaking adds to the default time for a reply the time that g's services may take to wake,
// one after another. It goes by their specs, so that the router does not restart with the activator.
func allowForWaking(ctx context.Context, cache client.Reader, g *v1alpha1.InferenceGraph) error {
	timeouts := ptr.Deref(g.Spec.RouterTimeouts, v1alpha1.RouterTimeouts{})
	if timeouts.ServerWrite != nil {
		return nil
	}
	var waking time.Duration
	for _, name := range ServiceNames(g) {
		svc := &v1beta1.InferenceService{}
		if err := cache.Get(ctx, client.ObjectKey{Namespace: g.Namespace, Name: name}, svc); client.IgnoreNotFound(err) != nil {
			return err
		}
		if svc.Status.DeploymentMode != v1beta1.Standard {
			continue
		}
		for _, part := range manifest.Parts(svc) {
			waking += part.ActivatorRequest(false).WakeTimeout(0)
		}
	}
	if waking > 0 {
		timeouts.ServerWrite = new(defaultWriteSeconds + int64(math.Ceil(waking.Seconds())))
		g.Spec.RouterTimeouts = &timeouts
	}
	return nil
}
