package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// Approve lets each canary pass the step that waits for its owner.
func Approve(ctx context.Context, c client.Client, obj cluster.Object) error {
	notes := map[string]string{}
	for _, r := range ProgressOf(obj).Rollouts {
		if slices.Contains(r.WaitsFor, engine.AwaitsApproval) {
			note(notes, obj, serving.ApproveAnnotation, fmt.Sprint(r.Attempt, "/", r.Step))
		}
	}
	return annotate(ctx, c, obj, notes, "has no step that waits for an approval")
}

// Retry gives each canary that has failed another try.
func Retry(ctx context.Context, c client.Client, obj cluster.Object) error {
	notes := map[string]string{}
	for _, r := range ProgressOf(obj).Rollouts {
		if hasFailed(r) {
			note(notes, obj, serving.RetryAnnotation, r.Attempt)
		}
	}
	return annotate(ctx, c, obj, notes, "has no canary that has failed")
}

// annotate names no version of the resource, since each entry names the attempt that it is meant for.
func annotate(ctx context.Context, c client.Client, obj cluster.Object, notes map[string]string, ifNone string) error {
	if len(notes) == 0 {
		return fmt.Errorf("%s %s; see kubectl berth rollout status %s", name(obj), ifNone, cluster.Ref(obj))
	}
	return patch(ctx, c, obj, map[string]any{"metadata": map[string]any{"annotations": notes}})
}

// note sets an attempt's entry in an annotation. Those of the resource's other canaries stay.
func note(notes map[string]string, obj cluster.Object, annotation, added string) {
	entries := slices.DeleteFunc(strings.Split(cmp.Or(notes[annotation], obj.GetAnnotations()[annotation]), ","), func(entry string) bool {
		named := attemptOf(entry)
		return named == attemptOf(added) || !slices.ContainsFunc(ProgressOf(obj).Rollouts, func(r serving.RolloutStatus) bool { return r.Attempt == named })
	})
	notes[annotation] = strings.Join(append(entries, added), ",")
}

func attemptOf(entry string) string {
	name, _, _ := strings.Cut(strings.TrimSpace(entry), "/")
	return name
}

// awaitsRetry reports whether the manager has yet to act on a request for one.
func awaitsRetry(obj cluster.Object, all []serving.RolloutStatus) bool {
	return slices.ContainsFunc(strings.Split(obj.GetAnnotations()[serving.RetryAnnotation], ","), func(entry string) bool {
		return slices.ContainsFunc(all, func(r serving.RolloutStatus) bool { return hasFailed(r) && r.Attempt == attemptOf(entry) })
	})
}

func hasFailed(r serving.RolloutStatus) bool {
	return !slices.Contains([]string{v1beta1.ReasonCanaryStarting, v1beta1.ReasonSplitting, v1beta1.ReasonPromoting, v1beta1.ReasonRolledBack}, r.Reason)
}
