package backend

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// Closing access must not wait for whatever else is wrong with a resource, so nothing in this file
// needs a resolved service.

// RemoveRoutes takes a Standard service off the Ingress, the Gateway and OpenShift's router.
func RemoveRoutes(ctx context.Context, s Scope) error {
	for _, kind := range routeKinds {
		if err := s.Writer.Remove(ctx, kind, ""); err != nil {
			return err
		}
	}
	return nil
}

// HideKnativeServices keeps the named ones inside the cluster, in a pass that could not apply them.
func HideKnativeServices(ctx context.Context, s Scope, names ...string) error {
	if !s.Kinds.Known(&thirdparty.KnativeService{}) {
		return nil
	}
	for _, name := range names {
		live := &thirdparty.KnativeService{}
		found, err := s.Writer.Existing(ctx, name, live)
		if found {
			err = s.Writer.HoldLabels(ctx, live, labels.Set{serving.KnativeVisibilityLabel: serving.ClusterLocal})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RemovePublicVirtualService deletes the service's, if that is on a gateway beside the local one and the mesh.
func RemovePublicVirtualService(ctx context.Context, s Scope) error {
	live := &thirdparty.VirtualService{}
	if !s.Kinds.Known(live) {
		return nil
	}
	found, err := s.Writer.Existing(ctx, s.Owner.Name, live)
	if !found || len(slices.DeleteFunc(slices.Clone(live.Spec.Gateways), func(g string) bool { return g == "mesh" })) <= 1 {
		return err
	}
	return s.Writer.Remove(ctx, live, live.Name)
}
