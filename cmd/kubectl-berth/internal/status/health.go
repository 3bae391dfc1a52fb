package status

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

// Reasons that the plugin gives, where status has none.
const (
	reasonDeleting   = "Deleting"
	reasonUnobserved = "NotObserved"
	reasonNoManager  = "ManagerUnavailable"
)

// resourceNode returns the node of one of Berth's resources, with the health that its own status shows.
func resourceNode(obj cluster.Object) *Node {
	n := &Node{Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName(), resource: obj}
	if cluster.KindOf(obj).Reports {
		n.Health, n.reason, n.message = judge(obj)
		n.Summary = n.reason
		if status := kinds.Status(obj); n.Health == Ready && status.IsTrue(serving.Sleeping) {
			n.Summary = "asleep"
		}
	}
	return n
}

func judge(obj cluster.Object) (_ Health, reason, message string) {
	status := kinds.Status(obj)
	ready := status.Condition(serving.Ready)
	switch {
	case obj.GetDeletionTimestamp() != nil:
		return Progressing, reasonDeleting, "it is being deleted, and waits for the finalizers " + strings.Join(obj.GetFinalizers(), ", ")
	case ready == nil || status.ObservedGeneration < obj.GetGeneration():
		return Progressing, reasonUnobserved, fmt.Sprintf("%s has not reported on generation %d yet", cluster.KindOf(obj).Manager, obj.GetGeneration())
	case status.IsTrue(serving.Stopped):
		return Stopped, string(Stopped), cmp.Or(ready.Message, "the annotation "+serving.StopAnnotation+" is set")
	}
	for _, t := range []serving.ConditionType{serving.Ready, v1alpha1.Loaded, v1beta1.CanaryReady} {
		switch c := status.Condition(t); {
		case c != nil && c.Reason == v1beta1.ReasonPromoting:
			return Progressing, c.Reason, c.Message
		case c == nil || c.Status == metav1.ConditionTrue || c.Reason == v1beta1.ReasonRolledBack:
		case c.Status == metav1.ConditionFalse:
			return Failing, cmp.Or(c.Reason, "NotReady"), c.Message
		default:
			return Progressing, cmp.Or(c.Reason, "NotReady"), c.Message
		}
	}
	if c := status.Condition(serving.Reconciling); c != nil && c.Status == metav1.ConditionTrue {
		return Progressing, c.Reason, c.Message
	}
	return Ready, "", ""
}

// notes returns the conditions that an owner should know of, although they do not affect Ready.
func notes(obj cluster.Object) (all []string) {
	for _, c := range kinds.Status(obj).Conditions {
		switch isTrue := c.Status == metav1.ConditionTrue; {
		case c.Type == v1beta1.TemplatePending && isTrue:
			all = append(all, "A newer pod template waits ("+c.Reason+"): kubectl berth rollout release "+cluster.Ref(obj))
		case c.Type == v1beta1.CanaryReady && (isTrue || c.Reason == v1beta1.ReasonRolledBack),
			c.Type == serving.Sleeping && c.Reason != serving.ReasonAwake,
			(c.Type == v1beta1.AutoscalerReady || c.Type == v1beta1.MonitoringReady || c.Type == v1alpha2.AdaptersReady) && !isTrue:
			all = append(all, fmt.Sprintf("%s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message))
		}
	}
	return all
}
