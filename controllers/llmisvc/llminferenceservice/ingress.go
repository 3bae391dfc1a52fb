package llminferenceservice

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/discovery"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/routestatus"
)

func (p *pass) ingresses(ctx context.Context) error {
	refs := p.resolved.Spec.Router.Ingress.Refs
	if len(refs) == 0 {
		return p.applyIngress(ctx)
	}
	if errs := rules.IngressRefs(p.resolved.Spec, p.svc.Namespace); len(errs) > 0 {
		p.observe(v1alpha2.IngressReady, conditions.FromError(failure.Stall(reasonRefsInvalid, "%v", errs.ToAggregate())))
		return nil
	}
	for _, ref := range refs {
		ingress, key := &networkingv1.Ingress{}, p.inNamespace(string(ref.Name))
		if err := p.lookUp(ctx, key, ingress); apierrors.IsNotFound(err) {
			p.observe(v1alpha2.IngressReady, conditions.FromError(
				failure.Stall(reasonRefsInvalid, "there is no Ingress %s; create it, or correct spec.router.ingress.refs", key)))
		} else if err != nil {
			return err
		}
		p.endpoints = append(p.endpoints, p.discovery().IngressEndpoints(ingress)...)
	}
	p.observe(v1alpha2.IngressReady, conditions.True("", ""))
	return nil
}

// applyIngress gives the service those of its hosts that no other service has.
func (p *pass) applyIngress(ctx context.Context) error {
	p.hosts = nil // A failure leaves the Ingress as it is, and so the record of its hosts.
	wanted, err := p.resolved.IngressHosts()
	if err != nil {
		return err
	}
	verdict, err := p.claims.Claim(ctx, p.Owner, wanted)
	if err != nil {
		return err
	}
	p.hosts = &verdict
	if p.fail(v1alpha2.IngressReady, verdict.Clash); len(verdict.Granted) == 0 {
		return nil
	}
	stored, err := apply.Child(ctx, p.Writer, p.resolved.Ingress(verdict.Granted, p.wakeTimeout))
	if err != nil {
		return err
	}
	for _, host := range verdict.Granted {
		p.endpoints = append(p.endpoints, discovery.Endpoint{URL: p.resolved.Settings.Ingress.URLScheme + "://" + host})
	}
	state, err := routestatus.IngressState(ctx, p.References, stored)
	p.observe(v1alpha2.IngressReady, state)
	return err
}
