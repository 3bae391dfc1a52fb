package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

const (
	// The targets for a new service to be Ready, and for an edit of a runtime to reach 3,000 services.
	maxReadyMillis, maxRollSeconds = 1000, 180

	// admissionsPerProbe dry runs follow each new service.
	settledProbes, admissionsPerProbe = 20, 25
	// A probe of a rolling cluster waits between admissions, so as not to be most of the load.
	rollingPause = 40 * time.Millisecond
	newImage     = "sklearnserver:next"
)

// samples are in milliseconds.
type samples []float64

func (s samples) percentile(p float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

// probes are what one user sees of a full cluster.
type probes struct{ ready, admission samples }

type latencies struct {
	settled, rolling probes
	rollTime         time.Duration
	peak             float64
}

func (r *rig) timeToReady(ctx context.Context, service client.Object) (time.Duration, error) {
	start := time.Now()
	if err := r.Create(ctx, service); err != nil {
		return 0, err
	}
	end, err := r.awaitReady(ctx, service)
	return end.Sub(start), err
}

// take times a new service. It then times dry runs, which pass both webhooks and the API server's own checks.
func (p *probes) take(ctx context.Context, r *rig, prefix string, pause time.Duration) error {
	took, err := r.timeToReady(ctx, inferenceServices.service(probeNamespace, fmt.Sprint(prefix, len(p.ready)), shape{}))
	p.ready = append(p.ready, milliseconds(took))
	for i := 0; err == nil && i < admissionsPerProbe; i++ {
		time.Sleep(pause)
		start := time.Now()
		err = r.Create(ctx, inferenceServices.service(probeNamespace, "dry-run", shape{}), client.DryRunAll)
		p.admission = append(p.admission, milliseconds(time.Since(start)))
	}
	return err
}

func (l *latencies) whileSettled(ctx context.Context, r *rig) (err error) {
	for i := 0; err == nil && i < settledProbes; i++ {
		err = l.settled.take(ctx, r, "settled", 0)
	}
	return err
}

// whileRolling edits the runtime of all services, and probes until each has its new pod.
func (l *latencies) whileRolling(ctx context.Context, r *rig) error {
	runtime, start := &v1alpha1.ClusterServingRuntime{}, time.Now()
	runtime.Name = "kserve-sklearnserver"
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/containers/0/image", "value": %q}]`, newImage)
	if err := r.Patch(ctx, runtime, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return err
	}
	group, rolling := errgroup.WithContext(ctx)
	rolled := make(chan struct{})
	group.Go(func() error {
		defer close(rolled)
		err := poll.Until(rolling, waitTimeout, "every service to roll", r.allRolled)
		l.rollTime = time.Since(start)
		return err
	})
	group.Go(func() error {
		for {
			if err := l.rolling.take(rolling, r, "rolling", rollingPause); err != nil {
				return err
			}
			select {
			case <-rolled:
				return nil
			default:
			}
		}
	})
	err, m := group.Wait(), r.managers[inferenceServices]
	if err == nil {
		_, err = m.settle(ctx, 0)
	}
	l.peak = m.peak()
	return err
}

func (r *rig) allRolled(ctx context.Context) error {
	informer, err := r.cache.GetInformer(ctx, &appsv1.Deployment{})
	if err != nil {
		return err
	}
	// The store is read in place, since a list would copy thousands of Deployments each time.
	for _, item := range informer.(toolscache.SharedInformer).GetStore().List() {
		if d := item.(*appsv1.Deployment); d.Spec.Template.Spec.Containers[0].Image != newImage || d.Status.ObservedGeneration != d.Generation {
			return fmt.Errorf("%s has not", d.Name)
		}
	}
	return nil
}

func (l *latencies) report(t *table) {
	for _, phase := range []struct {
		name string
		probes
	}{{"Settled", l.settled}, {"Rolling", l.rolling}} {
		t.note(phase.name+": a new service is Ready, median, ms", phase.ready.percentile(50))
		t.limit(fmt.Sprintf("%s: the slowest of %d, ms", phase.name, len(phase.ready)), slices.Max(phase.ready), maxReadyMillis)
		t.note(fmt.Sprintf("%s: p99 of %d admissions, ms", phase.name, len(phase.admission)), phase.admission.percentile(99))
	}
	t.limit("A runtime's edit has rolled all, s", l.rollTime.Seconds(), maxRollSeconds)
}
