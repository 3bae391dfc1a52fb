package llminferenceservice

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/loop"
)

const (
	// finalizer is on every service that KServe has seen. Berth adds it only to the members of a
	// group, so that other services can be deleted while no manager runs.
	finalizer = "serving.kserve.io/llmisvc-finalizer"
	// leaveTime is the least that a member's pods outlast its deletion, since Gateways hear of a change late.
	leaveTime = 10 * time.Second
	// leaveTimeout bounds the wait for other members, one of which may be unable to write its route.
	leaveTimeout = time.Minute
)

// keepFinalizer adds the finalizer to a service whose new status shows a group, and removes it from one that has left its group.
func keepFinalizer(ctx context.Context, pass *apply.Pass, svc *v1alpha2.LLMInferenceService, status *v1alpha2.LLMInferenceServiceStatus) error {
	switch i, member := slices.Index(svc.Finalizers, finalizer), groupOf(status) != nil; {
	case member && i < 0:
		return pass.Finalizers(ctx, append(svc.Finalizers, finalizer))
	case !member && i >= 0 && groupOf(&svc.Status) != nil:
		return pass.Finalizers(ctx, slices.Delete(svc.Finalizers, i, i+1))
	}
	return nil
}

// finalize keeps the pods until the group has stopped sending them requests. Garbage collection then takes the children.
func (r *reconciler) finalize(ctx context.Context, s *loop.Scope, pass *apply.Pass, svc *v1alpha2.LLMInferenceService) error {
	i := slices.Index(svc.Finalizers, finalizer)
	if i < 0 {
		return r.pruneBindings(ctx, s)
	}
	if groupOf(&svc.Status) != nil {
		if until, err := leaveGroup(ctx, s, svc); err != nil {
			return err
		} else if s.Now.Before(until) {
			s.RecheckAt(until)
			return reportLeaving(ctx, pass, svc)
		}
	}
	if err := r.pruneBindings(ctx, s); err != nil {
		return err
	}
	return pass.Finalizers(ctx, slices.Delete(svc.Finalizers, i, i+1))
}

// leaveGroup returns the time until which other members may send requests to svc. Its own routes
// go first, since a Gateway follows the oldest of those that match.
func leaveGroup(ctx context.Context, s *loop.Scope, svc *v1alpha2.LLMInferenceService) (until time.Time, _ error) {
	peers, err := listPeers(ctx, s.Cache, svc, groupKey(groupOf(&svc.Status).Name))
	if err != nil || len(peers) == 0 || slices.Contains(svc.Finalizers, metav1.FinalizerOrphanDependents) {
		return until, err
	}
	wait := leaveTime
	if slices.ContainsFunc(peers, func(peer v1alpha2.LLMInferenceService) bool { return entryIn(groupOf(&peer.Status), svc.Name) != nil }) {
		wait = leaveTimeout
	}
	return svc.DeletionTimestamp.Add(wait), s.Writer.Remove(ctx, &gatewayv1.HTTPRoute{}, "")
}

func reportLeaving(ctx context.Context, pass *apply.Pass, svc *v1alpha2.LLMInferenceService) error {
	const reason = "FinalizationPending"
	c := svc.Status.Condition(v1alpha2.GroupReady)
	if c == nil || c.Reason == reason {
		return nil
	}
	c.Status, c.Reason, c.LastTransitionTime = metav1.ConditionFalse, reason, metav1.Now()
	c.Message = "waiting for the other members to stop sending requests here"
	return pass.Status(ctx, svc.Status)
}
