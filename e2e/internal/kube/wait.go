package kube

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/internal/poll"
)

// Patience is how long a workload may take to start, an image pull included.
const Patience = 3 * time.Minute

// WaitFor refreshes object until check, which reads it, returns nil.
func (c *Client) WaitFor(ctx context.Context, object client.Object, what string, check func() error) error {
	key := client.ObjectKeyFromObject(object)
	return poll.Until(ctx, Patience, fmt.Sprintf("%s %s", key, what), func(ctx context.Context) error {
		// Decoding over the old value would keep the fields that have gone since.
		reflect.ValueOf(object).Elem().SetZero()
		if err := c.Get(ctx, key, object); err != nil {
			return err
		}
		return check()
	})
}

// WaitForRollout waits until every pod of a Deployment is current and available.
func (c *Client) WaitForRollout(ctx context.Context, namespace, name string) error {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	return c.WaitFor(ctx, d, "to roll out", func() error {
		want, s := *d.Spec.Replicas, d.Status
		if s.ObservedGeneration != d.Generation || s.Replicas != want || s.UpdatedReplicas != want || s.AvailableReplicas != want {
			return fmt.Errorf("want %d pods, have %d, of which %d current and %d available", want, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas)
		}
		return nil
	})
}

// WaitForAdmission waits until the API server would admit an object, which shows that it can call the object's
// webhooks. That is later than their pod turns ready, because their Service and their CA have to follow.
func (c *Client) WaitForAdmission(ctx context.Context, whose string, probe client.Object) error {
	return poll.Until(ctx, Patience, whose+"'s webhooks", func(ctx context.Context) error {
		return c.Create(ctx, probe, client.DryRunAll)
	})
}

// PodReady reports whether a pod is taking traffic.
func PodReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
