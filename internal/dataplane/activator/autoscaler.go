package activator

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
)

// parallel is the number of Services that are worked on at once.
const parallel = 16

// A scaledWorkload is the leader's state for one workload that it scales.
type scaledWorkload struct {
	*demand
	scale activation.Scale
	// applied is the last decision that was written, so that a steady workload costs no API request.
	applied decision
}

type decision struct {
	scale  activation.Scale
	counts replicaRange
	pods   int
	// forced is whether KEDA is told to keep a pod. It applies only to a ScaledObject.
	forced bool
}

// autoscale samples this replica's gates and, while it leads, sets the replica counts.
//
// The ready replica with the first address leads. It takes no lease: two leaders see the same
// load, write conditionally, and both need every replica's consent for a sleep.
func (a *activator) autoscale(ctx context.Context) error {
	defer a.exportGauges()()
	workloads := map[client.ObjectKey]*scaledWorkload{}
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		services := a.allServices()
		for _, proxied := range services {
			proxied.gate.sample()
		}
		if replicas, leads := a.leads(ctx); !leads {
			clear(workloads)
		} else if len(services)+len(workloads) > 0 {
			a.scaleAll(ctx, services, workloads, a.collectUsage(ctx, replicas))
		}
	}, a.Tick)
	return nil
}

func (a *activator) leads(ctx context.Context) (replicas activation.Addresses, _ bool) {
	replicas, err := activation.Replicas(ctx, a.client, a.Namespace)
	ready := replicas.Ready()
	return replicas, err == nil && len(ready) > 0 && ready[0] == a.Address
}

func (a *activator) scaleAll(ctx context.Context, services map[client.ObjectKey]*proxiedService, workloads map[client.ObjectKey]*scaledWorkload, reported totalUsage) {
	var work errgroup.Group
	work.SetLimit(parallel)
	do := func(key client.ObjectKey, step func() error) {
		work.Go(func() error {
			if err := step(); err != nil && ctx.Err() == nil && !errors.Is(err, errTooManyScales) {
				a.log.Error(err, "Could not scale a workload", "service", key)
			}
			return nil
		})
	}
	now, states := time.Now(), map[client.ObjectKey]gateState{}
	for key, proxied := range services {
		if r := proxied.gate.read(); r.scale.IsSet() {
			r.usage = reported.total[key.String()]
			states[key] = r
		}
	}
	for key, w := range workloads {
		if states[key].scale.Target != w.scale.Target {
			delete(workloads, key)
			do(key, func() error { return a.stopScaling(ctx, key, w.scale) })
		}
	}
	for key, r := range states {
		if workloads[key] == nil {
			workloads[key] = &scaledWorkload{demand: newDemand(now)}
		}
		w := workloads[key]
		w.scale = r.scale
		w.observe(now, r.scale, r.usage, reported.complete, a.ScaleDownDelay)
		do(key, func() error { return a.scaleWorkload(ctx, key, w, r, reported) })
	}
	_ = work.Wait() // each step has logged its own error
}

// stopScaling is called when the activator no longer scales a workload. It withdraws the request that KEDA
// keep a pod, which would otherwise stay.
func (a *activator) stopScaling(ctx context.Context, key client.ObjectKey, scale activation.Scale) error {
	if scale.Target.Kind != activation.ScaledObject {
		return nil
	}
	return client.IgnoreNotFound(a.targets.force(ctx, key.Namespace, scale, false))
}

func (a *activator) scaleWorkload(ctx context.Context, key client.ObjectKey, w *scaledWorkload, r gateState, reported totalUsage) error {
	now := time.Now()
	idle := w.isIdle(now, r.scale, &a.Options)
	switch {
	case r.scale.Target.Kind == activation.ScaledObject:
		return a.scaleWithKEDA(ctx, key, w, r, idle)
	case r.heldForSleep:
		return nil // A sleep is under way. If a second attempt were refused, it would let requests through to pods that are stopping.
	case idle && r.pods > 0: // A workload that cannot start stays up, so that its status says why.
		w.applied = decision{}
		return a.sleep(ctx, key, r.scale, reported.answered)
	case r.scale.Min == 0 && r.scale.Metric == "":
		return nil
	}
	next := decision{scale: r.scale, counts: w.counts(now, r.scale, a.ScaleDownDelay), pods: r.pods}
	return w.applyOnce(next, func() error {
		return a.resize(ctx, key, r.scale, func(count int32) int32 {
			if count == 0 && r.scale.Min == 0 {
				return 0 // only a request wakes it
			}
			return next.counts.clamp(count)
		})
	})
}

func (w *scaledWorkload) applyOnce(next decision, act func() error) error {
	if next == w.applied {
		return nil
	}
	err := act()
	if err == nil {
		w.applied = next
	}
	return err
}

// scaleWithKEDA has KEDA keep a pod from a request until the idle time has passed.
func (a *activator) scaleWithKEDA(ctx context.Context, key client.ObjectKey, w *scaledWorkload, r gateState, idle bool) error {
	wanted := r.scale.Min > 0 || r.Concurrency > 0
	if !idle && !wanted {
		if !w.applied.forced {
			w.applied = decision{} // another replica may have woken it
		}
		return nil
	}
	next := decision{scale: r.scale, forced: !idle}
	return w.applyOnce(next, func() error { return a.targets.force(ctx, key.Namespace, r.scale, next.forced) })
}

// sleep scales a workload to zero, once every replica has agreed to hold new requests. Each replica ends
// its hold when the pods have left their Service, and a request that came meanwhile then wakes the
// workload.
func (a *activator) sleep(ctx context.Context, key client.ObjectKey, scale activation.Scale, replicas []string) error {
	tell := func(method string) error {
		var calls errgroup.Group
		for _, address := range replicas {
			calls.Go(func() error { return a.call(ctx, address, method, "/v1/seals/"+key.String(), nil) })
		}
		return calls.Wait()
	}
	if refused := tell(http.MethodPut); refused != nil {
		a.log.V(1).Info("Not going to sleep", "service", key, "cause", refused.Error())
		return tell(http.MethodDelete)
	}
	// If this fails, the write may still have been made. So the holds are left to expire instead of being ended.
	return a.resize(ctx, key, scale, func(int32) int32 { return 0 })
}
