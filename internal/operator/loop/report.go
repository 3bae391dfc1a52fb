package loop

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// ShouldWriteStatus reports whether a pass that ended with err says anything about the resource.
// A race with another writer does not. Nor does an outage of the API server or of the settings, while the
// present spec is served.
func ShouldWriteStatus(obj client.Object, stored *serving.Status, err error) bool {
	if err == nil {
		return true
	}
	reason, _ := failure.Describe(err)
	served := stored.IsTrue(serving.Ready) && stored.ObservedGeneration == obj.GetGeneration()
	return !apierrors.IsConflict(err) && !isNamespaceGoing(err) && (!served || (reason != settings.ReasonInvalid && !failure.IsOutage(err)))
}

// A Reporter writes the status of one kind, with the Events and metrics that go with it.
type Reporter struct {
	kind           string
	timeToReady    prometheus.Histogram
	count, problem *prometheus.Desc
	each           func(cache client.Reader, visit Visit) error
}

// A Visit is called with each resource and its status.
type Visit = func(resource metav1.Object, status *serving.Status)

// NewReporter registers the kind's metrics, so call it once. Each goes through a list of the kind.
func NewReporter[T any, L interface {
	*T
	client.ObjectList
}](kind string, each func(list L, visit Visit)) *Reporter {
	prefix := "berth_" + strings.ToLower(kind)
	return &Reporter{
		kind: kind,
		timeToReady: promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
			Name:    prefix + "_time_to_ready_seconds",
			Help:    "Time that an " + kind + " waited to become Ready, since its creation or the last change of its Ready status.",
			Buckets: []float64{1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 3600},
		}),
		count: prometheus.NewDesc(prefix+"s", kind+"s by the status and reason of their Ready condition.", []string{"namespace", "ready", "reason"}, nil),
		problem: prometheus.NewDesc(prefix+"_problem", "1 for each "+kind+" whose Ready is False, and for each whose canary has failed.",
			[]string{"namespace", "name", "condition", "reason"}, nil),
		each: func(cache client.Reader, visit Visit) error {
			list := L(new(T))
			err := cache.List(context.Background(), list, client.UnsafeDisableDeepCopy)
			each(list, visit)
			return err
		},
	}
}

// Publish writes a changed status. Before and now are the common parts of the stored one and of it.
func (r *Reporter) Publish(ctx context.Context, pass *apply.Pass, recorder events.EventRecorder, obj client.Object, before, now *serving.Status, status any) error {
	// A new resource's next pass is already due, and may have more to say than "starting".
	if len(before.Conditions) == 0 && pass.Created() && readiness(now).Status == metav1.ConditionUnknown {
		return nil
	}
	if err := pass.Status(ctx, status); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	r.announce(recorder, obj, readiness(before), readiness(now))
	return nil
}

func readiness(status *serving.Status) serving.Condition {
	return ptr.Deref(status.Condition(serving.Ready), serving.Condition{Status: metav1.ConditionUnknown})
}

// announce raises one Event when a resource becomes ready, and one for each new reason why it is not.
func (r *Reporter) announce(recorder events.EventRecorder, obj client.Object, before, now serving.Condition) {
	switch {
	case now.Status == before.Status && now.Reason == before.Reason:
	case now.Status == metav1.ConditionTrue:
		recorder.Eventf(obj, nil, corev1.EventTypeNormal, r.kind+"Ready", "Serve", "The service is ready")
		since := obj.GetCreationTimestamp()
		if before.Type != "" {
			since = before.LastTransitionTime
		}
		r.timeToReady.Observe(time.Since(since.Time).Seconds())
	case now.Reason == conditions.Stopped.Reason:
		recorder.Eventf(obj, nil, corev1.EventTypeNormal, now.Reason, "Stop", "%s", now.Message)
	case now.Status == metav1.ConditionFalse:
		recorder.Eventf(obj, nil, corev1.EventTypeWarning, r.kind+"NotReady", "Serve", "%s", conditions.Note(now.Reason+": "+now.Message))
	}
}

// A Counter counts resources at each scrape. It runs on the leader alone, so sums are right.
type Counter struct {
	reporter *Reporter
	cache    client.Reader
}

// Counter returns the kind's Counter, to be added to a manager.
func (r *Reporter) Counter(cache client.Reader) *Counter { return &Counter{r, cache} }

// Start implements manager.Runnable.
func (c *Counter) Start(ctx context.Context) error {
	if err := metrics.Registry.Register(c); err != nil {
		return err
	}
	<-ctx.Done()
	metrics.Registry.Unregister(c)
	return nil
}

// Describe implements prometheus.Collector.
func (c *Counter) Describe(out chan<- *prometheus.Desc) {
	out <- c.reporter.count
	out <- c.reporter.problem
}

// Collect implements prometheus.Collector.
func (c *Counter) Collect(out chan<- prometheus.Metric) {
	counts := map[[3]string]float64{}
	err := c.reporter.each(c.cache, func(resource metav1.Object, status *serving.Status) {
		ready := readiness(status)
		counts[[3]string{resource.GetNamespace(), string(ready.Status), ready.Reason}]++
		problem := func(t serving.ConditionType, reason string) {
			out <- prometheus.MustNewConstMetric(c.reporter.problem, prometheus.GaugeValue, 1, resource.GetNamespace(), resource.GetName(), string(t), reason)
		}
		if ready.Status == metav1.ConditionFalse && !status.IsTrue(serving.Stopped) {
			problem(serving.Ready, ready.Reason)
		}
		if canary := status.Condition(v1beta1.CanaryReady); canary != nil && canary.Status == metav1.ConditionFalse && canary.Reason != v1beta1.ReasonRolledBack {
			problem(canary.Type, canary.Reason)
		}
	})
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.reporter.count, err)
	}
	for labels, n := range counts {
		out <- prometheus.MustNewConstMetric(c.reporter.count, prometheus.GaugeValue, n, labels[:]...)
	}
}
