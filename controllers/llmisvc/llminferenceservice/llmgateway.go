package llminferenceservice

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/operator/apply"
)

// prepareForGateway closes the pods if the owner asks for that, and finds the picker of a pool that the service refers to.
func (p *pass) prepareForGateway(ctx context.Context) error {
	if serving.IsGatewayOnly(p.svc.Labels) {
		if err := apply.All(ctx, p.Writer, p.resolved.GatewayOnly()); err != nil {
			return err
		}
	}
	var pool inferencev1.InferencePool
	if compose.PoolRef(p.resolved.Spec) == "" || p.referencedPool(ctx, &pool) != nil || pool.Spec.EndpointPickerRef == nil {
		return nil //nolint:nilerr // Routing reports a failure.
	}
	var picker corev1.Service
	ref := pool.Spec.EndpointPickerRef
	err := p.lookUp(ctx, p.inNamespace(string(ref.Name)), &picker)
	picker.Spec.Ports = slices.DeleteFunc(slices.Clone(picker.Spec.Ports), func(port corev1.ServicePort) bool { return ref.Port != nil && port.Port != int32(ref.Port.Number) })
	if len(picker.Spec.Ports) > 0 {
		p.resolved.Picker = new(offer.PodsOf(&picker))
	}
	return client.IgnoreNotFound(err)
}
