package routestatus

import (
	"context"
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/loop"
)

// ReasonNoIngressClass is the reason for an Ingress that no controller seems to serve.
const ReasonNoIngressClass = "IngressClassNotFound"

// IngressState names the class of an Ingress if the cluster lacks it. The state is True even then:
// callers inside the cluster need no Ingress, and some controllers serve a class without its object.
func IngressState(ctx context.Context, objects loop.Getter, ingress *networkingv1.Ingress) (conditions.State, error) {
	class := ptr.Deref(ingress.Spec.IngressClassName, "")
	if class == "" || len(ingress.Status.LoadBalancer.Ingress) > 0 {
		return conditions.True("", ""), nil
	}
	err := objects.Get(ctx, client.ObjectKey{Name: class}, &networkingv1.IngressClass{})
	if apierrors.IsNotFound(err) {
		return conditions.True(ReasonNoIngressClass, fmt.Sprintf("there is no IngressClass %q and Ingress %s has no address, so its hosts may not answer; "+
			"install that ingress controller, or correct the setting ingress.ingressClassName", class, ingress.Name)), nil
	}
	return conditions.True("", ""), err
}
