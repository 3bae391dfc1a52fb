package llminferenceservice

import (
	"context"
	"fmt"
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
	// leaveTimeout bounds the wait for other members, one of which may be unable to write its route.
	leaveTimeout = time.Minute
)

// keepFinalizer adds the finalizer to a service whose new status shows a group.
func keepFinalizer(ctx context.Context, pass *apply.Pass, svc *v1alpha2.LLMInferenceService, status *v1alpha2.LLMInferenceServiceStatus) error {
	if groupOf(status) == nil || slices.Contains(svc.Finalizers, finalizer) {
		return nil
	}
	return pass.Finalizers(ctx, append(slices.Clone(svc.Finalizers), finalizer))
}

// finalize keeps the pods until the group has stopped sending them requests. Garbage collection then takes the children.
func (r *reconciler) finalize(ctx context.Context, s *loop.Scope, pass *apply.Pass, svc *v1alpha2.LLMInferenceService) error {
	i := slices.Index(svc.Finalizers, finalizer)
	if i < 0 {
		return r.pruneBindings(ctx, s)
	}
	if deadline := svc.DeletionTimestamp.Add(leaveTimeout); groupOf(&svc.Status) != nil && s.Now.Before(deadline) {
		if sender, err := leaveGroup(ctx, s, svc); err != nil {
			return err
		} else if sender != "" {
			s.RecheckAt(deadline)
			return reportLeaving(ctx, pass, svc, sender)
		}
	}
	if err := r.pruneBindings(ctx, s); err != nil {
		return err
	}
	return pass.Finalizers(ctx, slices.Delete(svc.Finalizers, i, i+1))
}

// leaveGroup returns a member that still sends requests to svc, or nothing. The service's own routes
// go first, since a Gateway follows the oldest of those that match.
func leaveGroup(ctx context.Context, s *loop.Scope, svc *v1alpha2.LLMInferenceService) (sender string, _ error) {
	peers, err := listPeers(ctx, s.Cache, svc, groupKey(groupOf(&svc.Status).Name))
	if err != nil || len(peers) == 0 {
		return "", err
	}
	for _, peer := range peers {
		if entryIn(groupOf(&peer.Status), svc.Name) != nil {
			sender = peer.Name
		}
	}
	if slices.Contains(svc.Finalizers, metav1.FinalizerOrphanDependents) {
		return sender, nil
	}
	return sender, s.Writer.Remove(ctx, &gatewayv1.HTTPRoute{}, "")
}

func reportLeaving(ctx context.Context, pass *apply.Pass, svc *v1alpha2.LLMInferenceService, sender string) error {
	const reason = "FinalizationPending"
	c := svc.Status.Condition(v1alpha2.GroupReady)
	if c == nil || c.Reason == reason {
		return nil
	}
	c.Status, c.Reason, c.LastTransitionTime = metav1.ConditionFalse, reason, metav1.Now()
	c.Message = fmt.Sprintf("waiting for %s to stop sending requests here", sender)
	return pass.Status(ctx, svc.Status)
}
