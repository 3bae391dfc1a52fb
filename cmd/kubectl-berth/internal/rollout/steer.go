package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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
			note(notes, obj, serving.ApproveAnnotation, r.Canary.Name, strconv.Itoa(int(r.Step)))
		}
	}
	return annotate(ctx, c, obj, notes, "has no step that waits for an approval")
}

// Retry gives each canary that has failed another try.
func Retry(ctx context.Context, c client.Client, obj cluster.Object) error {
	notes := map[string]string{}
	for _, r := range ProgressOf(obj).Rollouts {
		if hasFailed(r) {
			note(notes, obj, serving.RetryAnnotation, r.Canary.Name, nextTry())
		}
	}
	return annotate(ctx, c, obj, notes, "has no canary that has failed")
}

// annotate names no version of the resource, since each entry names the revision that it is meant for.
func annotate(ctx context.Context, c client.Client, obj cluster.Object, notes map[string]string, ifNone string) error {
	if len(notes) == 0 {
		return fmt.Errorf("%s %s; see kubectl berth rollout status %s", name(obj), ifNone, cluster.Ref(obj))
	}
	return patch(ctx, c, obj, map[string]any{"metadata": map[string]any{"annotations": notes}})
}

// nextTry follows the clock, so that it is greater than any earlier number even if the annotation has been removed.
func nextTry() string { return strconv.FormatInt(time.Now().Unix(), 10) }

// note sets a revision's entry in an annotation. Those of the resource's other canaries stay.
func note(notes map[string]string, obj cluster.Object, annotation, revision, value string) {
	entries := slices.DeleteFunc(strings.Split(cmp.Or(notes[annotation], obj.GetAnnotations()[annotation]), ","), func(entry string) bool {
		named, _, _ := strings.Cut(strings.TrimSpace(entry), "/")
		return named == revision || !slices.ContainsFunc(ProgressOf(obj).Rollouts, func(r serving.RolloutStatus) bool { return r.Canary.Name == named })
	})
	notes[annotation] = strings.Join(append(entries, revision+"/"+value), ",")
}

func hasFailed(r serving.RolloutStatus) bool {
	return !slices.Contains([]string{v1beta1.ReasonCanaryStarting, v1beta1.ReasonSplitting, v1beta1.ReasonPromoting, v1beta1.ReasonRolledBack}, r.Reason)
}
