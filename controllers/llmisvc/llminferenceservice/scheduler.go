package llminferenceservice

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// connectIstio tells Istio how to reach the picker. Without that, requests skip it.
func (p *pass) connectIstio(ctx context.Context) error {
	if !p.onIstio || p.resolved.Scheduler == nil || !p.Kinds.Serves(p.Owner, &thirdparty.DestinationRule{}) {
		return nil
	}
	var rules []client.Object
	for _, res := range p.slotsInUse() {
		if rule := res.DestinationRule(); rule != nil {
			rules = append(rules, rule)
		}
	}
	return apply.All(ctx, p.Writer, rules...)
}

// slotsInUse returns the service in each slot that has pods, the stable one first.
func (p *pass) slotsInUse() []*render.Resolved {
	if p.bothSlots {
		return []*render.Resolved{p.resolved, p.resolved.In(1 - p.resolved.Slot)}
	}
	return []*render.Resolved{p.resolved}
}

// monitor has the pods scraped, where the Prometheus Operator is installed.
func (p *pass) monitor(ctx context.Context) error {
	if !p.resolved.WantsMonitors() {
		return nil
	}
	if p.Kinds.Serves(p.Owner, &monitoringv1.PodMonitor{}) {
		if err := apply.All(ctx, p.Writer, p.resolved.PodMonitor(p.bothSlots)); err != nil {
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

// pool makes the service's pool in each API group that the cluster serves, or finds the one that it refers to.
func (p *pass) pool(ctx context.Context) error {
	res := p.resolved
	p.scheduler = &v1alpha2.ObservedScheduler{InferencePool: &v1alpha2.ObservedObject{Group: inferencev1.GroupName, Kind: "InferencePool", Name: res.PoolName()}}
	if res.Scheduler == nil {
		pool := &inferencev1.InferencePool{}
		if err := p.referencedPool(ctx, pool); err != nil {
			return err
		}
		p.poolParents = append(p.poolParents, pool.Status.Parents)
		if pool.Spec.EndpointPickerRef != nil {
			p.scheduler.Service = &v1alpha2.ObservedObject{Kind: "Service", Name: string(pool.Spec.EndpointPickerRef.Name)}
		}
		return nil
	}
	if p.scheduler.Service = (&v1alpha2.ObservedObject{Kind: "Service", Name: res.PickerName()}); !res.Pools && !res.AlphaPools {
		return p.noPools
	}
	for _, slot := range p.slotsInUse() {
		parents, err := p.applyPools(ctx, slot)
		if err != nil {
			return err
		} else if slot == res {
			p.poolParents = parents
		}
	}
	return nil
}

// applyPools returns the status of a slot's pool in each API group.
func (p *pass) applyPools(ctx context.Context, res *render.Resolved) (parents [][]inferencev1.ParentStatus, _ error) {
	if res.Pools {
		pool, err := apply.Child(ctx, p.Writer, res.Pool())
		if err != nil {
			return nil, err
		}
		parents = append(parents, pool.Status.Parents)
	}
	if res.AlphaPools {
		pool, err := apply.Child(ctx, p.Writer, res.AlphaPool())
		if err != nil {
			return nil, err
		}
		parents = append(parents, pool.Status.Parents)
	}
	return parents, nil
}

// observePools notes what the Gateways say of the pool. It is enough if it works in one API group.
func (p *pass) observePools() {
	var states []conditions.State
	for _, parents := range p.poolParents {
		states = append(states, p.poolState(parents))
	}
	if slices.ContainsFunc(states, conditions.State.IsTrue) {
		states = []conditions.State{conditions.True("", "")}
	}
	p.observe(v1alpha2.InferencePoolReady, states...)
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

// poolState goes by the present Gateways of the service's routes, or by any if it has none.
func (p *pass) poolState(parents []inferencev1.ParentStatus) conditions.State {
	name, accepting := p.resolved.PoolName(), sets.New[client.ObjectKey]()
	for _, parent := range parents {
		key := client.ObjectKey{Namespace: cmp.Or(string(parent.ParentRef.Namespace), p.svc.Namespace), Name: string(parent.ParentRef.Name)}
		switch accepted := meta.FindStatusCondition(parent.Conditions, "Accepted"); {
		case accepted == nil || accepted.Status == metav1.ConditionUnknown: // as in the older CRD's default status
		case p.gateways.Len() > 0 && !p.gateways.Has(key):
		case accepted.Status == metav1.ConditionFalse:
			return conditions.False("InferencePoolNotReady", fmt.Sprintf("Gateway %s reports %s for InferencePool %s: %s", key.Name, accepted.Reason, name, accepted.Message))
		default:
			accepting.Insert(key)
		}
	}
	if accepting.Len() < max(p.gateways.Len(), 1) {
		return conditions.Pending("WaitingForGateway", fmt.Sprintf("a Gateway has not accepted InferencePool %s yet; it needs a route to it, and support for pools", name))
	}
	return conditions.True("", "")
}

// checkPoolReaders notes whether the running versions of the picker and the routing sidecar can read the service's pool.
func (p *pass) checkPoolReaders(w *render.Workload, running *corev1.PodTemplateSpec) {
	if image, blind := render.BlindSidecar(running); blind {
		p.inform(v1alpha2.PrefillReachable, conditions.False("SidecarTooOld",
			image+" finds no pod in a v1 InferencePool, and answers split requests with 403; use version 0.10 or later, as Berth's presets do"))
	}
	if res := p.resolved; w == res.Scheduler && res.AlphaPools && !res.Pools && render.NeedsV1Pool(running) {
		p.observe(v1alpha2.InferencePoolReady, conditions.FromError(failure.Stall(optionalkinds.ReasonMissing,
			"this version of the picker reads only the InferencePool in %s; install that CRD", inferencev1.GroupName)))
	}
}
