package cluster

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
)

// The gateway's kinds that the plugin works with.
var (
	APIKeys      = berthv1alpha1.GroupVersion.WithKind("APIKey")
	UsageReports = berthv1alpha1.GroupVersion.WithKind("UsageReport")
)

// NeedGateway fails if one of the gateway's kinds is absent, which would otherwise look like an empty list.
func (c *Cluster) NeedGateway(gvk schema.GroupVersionKind) error {
	if served, err := c.Serves(gvk); served || err != nil {
		return err
	}
	return fmt.Errorf("the cluster has no kind %s; install the chart llm-gateway, or apply its crds folder", gvk.Kind)
}

// AllAs is All, with each object converted to the Go type T.
func AllAs[T any](ctx context.Context, c *Cluster, gvk schema.GroupVersionKind, opts ...client.ListOption) ([]*T, error) {
	all, err := c.All(ctx, gvk, opts...)
	typed := make([]*T, len(all))
	for i, obj := range all {
		typed[i] = As[T](obj)
	}
	return typed, err
}
