package existing

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

type object = metav1.PartialObjectMetadata

var (
	crdKind       = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	namespaceKind = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}

	// installedKinds are the cluster-scoped kinds that the charts and the manifests make, in the order to
	// delete them. Namespaces come after Helm's objects, because those are recognised by their release's
	// namespace.
	installedKinds = []schema.GroupVersionKind{
		{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "MutatingWebhookConfiguration"},
		{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "ValidatingWebhookConfiguration"},
		{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "ValidatingAdmissionPolicyBinding"},
		{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "ValidatingAdmissionPolicy"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRoleBinding"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"},
		{Group: "networking.k8s.io", Version: "v1", Kind: "IngressClass"},
		namespaceKind,
		{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "GatewayClass"},
		{Version: "v1", Kind: "PersistentVolume"},
		crdKind,
	}
)

func isServingCRD(o object) bool { return strings.HasSuffix(o.Name, ".serving.kserve.io") }

func checkUnused(ctx context.Context, c client.Client) error {
	crds, err := list(ctx, c, crdKind, isServingCRD)
	if err != nil {
		return err
	}
	if len(crds) > 0 {
		return fmt.Errorf("it has the CRD %s, so Berth or KServe is installed; name a cluster that has neither", crds[0].Name)
	}
	return nil
}

func cleanUp(ctx context.Context, c client.Client) error {
	// These go first, while the manager is still there to lift the finalizers of their objects.
	if err := deleteAll(ctx, c, crdKind, isServingCRD); err != nil {
		return err
	}
	namespaces, err := list(ctx, c, namespaceKind, func(o object) bool { return kube.Owned(&o) })
	if err != nil {
		return err
	}
	installed := func(o object) bool {
		release := o.Annotations["meta.helm.sh/release-namespace"]
		return kube.Owned(&o) || slices.ContainsFunc(namespaces, func(n object) bool { return n.Name == release })
	}
	for _, kind := range installedKinds {
		if err := deleteAll(ctx, c, kind, installed); err != nil {
			return err
		}
	}
	return nil
}

func deleteAll(ctx context.Context, c client.Client, kind schema.GroupVersionKind, match func(object) bool) error {
	return poll.Until(ctx, kube.Patience, "each "+kind.Kind+" to go", func(ctx context.Context) error {
		objects, err := list(ctx, c, kind, match)
		if err != nil || len(objects) == 0 {
			return err
		}
		for _, o := range objects {
			o.SetGroupVersionKind(kind)
			if err := c.Delete(ctx, &o); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return fmt.Errorf("%s is still there", objects[0].Name)
	})
}

func list(ctx context.Context, c client.Client, kind schema.GroupVersionKind, match func(object) bool) ([]object, error) {
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := c.List(ctx, &all); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return slices.DeleteFunc(all.Items, func(o object) bool { return !match(o) }), nil
}
