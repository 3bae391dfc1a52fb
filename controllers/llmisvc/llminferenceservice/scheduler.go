package llminferenceservice

import (
	"context"
	"fmt"
	"slices"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// runScheduler runs the endpoint picker.
func (p *pass) runScheduler(ctx context.Context) error {
	if binding := p.resolved.AuthBinding(); binding != nil {
		if err := p.applyBinding(ctx, binding); err != nil {
			return err
		}
	}
	return p.run(ctx, p.resolved.Scheduler)
}

// monitor has the pods scraped, where the Prometheus Operator is installed.
func (p *pass) monitor(ctx context.Context) error {
	if !p.resolved.WantsMonitors() {
		return nil
	}
	if p.Kinds.Serves(p.Owner, &monitoringv1.PodMonitor{}) {
		if err := apply.All(ctx, p.Writer, p.resolved.PodMonitor()); err != nil {
			return err
		}
	}
	if !p.resolved.WantsPickerMonitor() || p.namespaces.IsLimited() || !p.Kinds.Serves(p.Owner, &monitoringv1.ServiceMonitor{}) {
		return nil
	}
	children, binding := p.resolved.PickerMonitor()
	if err := p.applyBinding(ctx, binding); err != nil {
		return err
	}
	return apply.All(ctx, p.Writer, children...)
}

// applyPools makes the pool in each API group that the cluster serves. One that works is enough.
func (p *pass) applyPools(ctx context.Context) error {
	if !p.resolved.Pools && !p.resolved.AlphaPools {
		return p.noPools
	}
	var states []conditions.State
	if p.resolved.Pools {
		pool, err := apply.Child(ctx, p.Writer, p.resolved.Pool())
		if err != nil {
			return err
		}
		states = append(states, poolState(pool.Name, pool.Status.Parents))
	}
	if p.resolved.AlphaPools {
		pool, err := apply.Child(ctx, p.Writer, p.resolved.AlphaPool())
		if err != nil {
			return err
		}
		states = append(states, poolState(pool.Name, pool.Status.Parents))
	}
	if slices.ContainsFunc(states, conditions.State.IsTrue) {
		states = []conditions.State{conditions.True("", "")}
	}
	p.observe(v1alpha2.InferencePoolReady, states...)
	return nil
}

func (p *pass) referencedPool(ctx context.Context, pool *inferencev1.InferencePool) error {
	err := p.Require(ctx, pool)
	if err == nil {
		err = p.lookUp(ctx, p.inNamespace(p.resolved.PoolName()), pool)
	}
	if apierrors.IsNotFound(err) {
		return failure.Stall(reasonRefsInvalid, "there is no InferencePool %q in %s; create it, or correct spec.router.scheduler.pool.ref", p.resolved.PoolName(), inferencev1.GroupName)
	}
	return err
}

func poolState(name string, parents []inferencev1.ParentStatus) conditions.State {
	state := conditions.Pending("WaitingForGateway", fmt.Sprintf("no Gateway has accepted InferencePool %s yet; it needs a route to it, and support for pools", name))
	for _, parent := range parents {
		switch accepted := meta.FindStatusCondition(parent.Conditions, "Accepted"); {
		case accepted == nil || accepted.Status == metav1.ConditionUnknown: // as in the older CRD's default status
		case accepted.Status == metav1.ConditionFalse:
			return conditions.False("InferencePoolNotReady", fmt.Sprintf("Gateway %s reports %s for InferencePool %s: %s", parent.ParentRef.Name, accepted.Reason, name, accepted.Message))
		default:
			state = conditions.True("", "")
		}
	}
	return state
}
