package predict

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

// sleeps reports whether a resource has been scaled to zero because it had no requests.
func sleeps(obj cluster.Object) bool {
	status := kinds.Status(obj)
	c := status.Condition(serving.Sleeping)
	return c != nil && (c.Reason == serving.ReasonIdle || c.Reason == serving.ReasonWaking) && status.IsTrue(serving.Ready)
}

// wake scales the workload up and waits for its pod. The activator would do that for an ordinary request,
// but a port-forward bypasses it.
func wake(ctx context.Context, c *cluster.Cluster, obj cluster.Object, portOf func(*corev1.Pod) int32) (d podPort, _ error) {
	var all appsv1.DeploymentList
	err := c.List(ctx, &all, client.InNamespace(obj.GetNamespace()), cluster.ChildLabels(obj))
	workloads := slices.DeleteFunc(all.Items, func(w appsv1.Deployment) bool {
		return !metav1.IsControlledBy(&w, obj) || portOf(&corev1.Pod{ObjectMeta: w.Spec.Template.ObjectMeta, Spec: w.Spec.Template.Spec}) == 0
	})
	if err == nil && len(workloads) == 0 {
		err = errors.New("it has no Deployment")
	}
	if err == nil && !slices.ContainsFunc(workloads, func(w appsv1.Deployment) bool { return ptr.Deref(w.Spec.Replicas, 1) > 0 }) {
		stable := slices.MinFunc(workloads, func(a, b appsv1.Deployment) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		err = c.SubResource("scale").Patch(ctx, &stable, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"replicas": 1}}`)),
			client.WithSubResourceBody(&autoscalingv1.Scale{}))
	}
	if err != nil {
		return d, fmt.Errorf("%s sleeps, and a request to its URL would wake it; this command cannot: %w", obj.GetName(), err)
	}
	err = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, false, func(ctx context.Context) (_ bool, err error) {
		if d, err = choose(ctx, c, obj, "", portOf); !errors.Is(err, errNoPod) {
			return true, err
		}
		now, getErr := c.One(ctx, obj.GroupVersionKind(), client.ObjectKeyFromObject(obj))
		if now == nil {
			return false, errors.Join(err, getErr)
		}
		status := kinds.Status(now)
		if ready := status.Condition(serving.Ready); ready != nil && ready.Status == metav1.ConditionFalse {
			return false, err
		}
		return false, nil
	})
	return d, err
}
