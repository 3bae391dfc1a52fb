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

// A ward is a workload that the leader scales.
type ward struct {
	*demand
	scale activation.Scale
	// settled is the last order that was carried out, so that a steady workload costs no request.
	settled order
}

type order struct {
	scale  activation.Scale
	counts span
	pods   int
	// forced is for KEDA.
	forced bool
}

// autoscale samples this replica's gates and, while it leads, sets the replica counts.
//
// The ready replica with the first address leads. It takes no lease: two leaders see the same
// load, write conditionally, and both need every replica's consent for a sleep.
func (a *activator) autoscale(ctx context.Context) error {
	defer a.exportGauges()()
	wards := map[client.ObjectKey]*ward{}
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		fronts := a.allFronts()
		for _, f := range fronts {
			f.gate.sample()
		}
		if replicas, leads := a.leads(ctx); !leads {
			clear(wards)
		} else if len(fronts)+len(wards) > 0 {
			a.lead(ctx, fronts, wards, a.takeCensus(ctx, replicas))
		}
	}, a.Tick)
	return nil
}

func (a *activator) leads(ctx context.Context) (replicas activation.Addresses, _ bool) {
	replicas, err := activation.Replicas(ctx, a.client, a.Namespace)
	ready := replicas.Ready()
	return replicas, err == nil && len(ready) > 0 && ready[0] == a.Address
}

func (a *activator) lead(ctx context.Context, fronts map[client.ObjectKey]*front, wards map[client.ObjectKey]*ward, c census) {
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
	now, readings := time.Now(), map[client.ObjectKey]reading{}
	for key, f := range fronts {
		if r := f.gate.read(); r.scale.IsSet() {
			r.usage = c.total[key.String()]
			readings[key] = r
		}
	}
	for key, w := range wards {
		if readings[key].scale.Target != w.scale.Target {
			delete(wards, key)
			do(key, func() error { return a.release(ctx, key, w.scale) })
		}
	}
	for key, r := range readings {
		if wards[key] == nil {
			wards[key] = &ward{demand: newDemand(now)}
		}
		w := wards[key]
		w.scale = r.scale
		w.observe(now, r.scale, r.usage, c.whole, a.ScaleDownDelay)
		do(key, func() error { return a.tend(ctx, key, w, r, c) })
	}
	_ = work.Wait() // each step has logged its own error
}

// release undoes what would outlast the activator's care for a workload.
func (a *activator) release(ctx context.Context, key client.ObjectKey, scale activation.Scale) error {
	if scale.Target.Kind != activation.ScaledObject {
		return nil
	}
	return client.IgnoreNotFound(a.targets.force(ctx, key.Namespace, scale, false))
}

func (a *activator) tend(ctx context.Context, key client.ObjectKey, w *ward, r reading, c census) error {
	now := time.Now()
	idle := w.isIdle(now, r.scale, &a.Options)
	switch {
	case r.scale.Target.Kind == activation.ScaledObject:
		return a.tendKEDA(ctx, key, w, r, idle)
	case r.sealed:
		return nil // a second attempt that was refused would open the seals to pods that are stopping
	case idle && r.pods > 0: // A workload that cannot start stays up, so that its status says why.
		w.settled = order{}
		return a.sleep(ctx, key, r.scale, c.answered)
	case r.scale.Min == 0 && r.scale.Metric == "":
		return nil
	}
	next := order{scale: r.scale, counts: w.counts(now, r.scale, a.ScaleDownDelay), pods: r.pods}
	return w.carryOut(next, func() error {
		return a.resize(ctx, key, r.scale, func(count int32) int32 {
			if count == 0 && r.scale.Min == 0 {
				return 0 // only a request wakes it
			}
			return next.counts.fit(count)
		})
	})
}

func (w *ward) carryOut(next order, act func() error) error {
	if next == w.settled {
		return nil
	}
	err := act()
	if err == nil {
		w.settled = next
	}
	return err
}

// tendKEDA has KEDA keep a pod from a request until the idle time has passed.
func (a *activator) tendKEDA(ctx context.Context, key client.ObjectKey, w *ward, r reading, idle bool) error {
	wanted := r.scale.Min > 0 || r.Concurrency > 0
	if !idle && !wanted {
		if !w.settled.forced {
			w.settled = order{} // another replica may have woken it
		}
		return nil
	}
	next := order{scale: r.scale, forced: !idle}
	return w.carryOut(next, func() error { return a.targets.force(ctx, key.Namespace, r.scale, next.forced) })
}

// sleep takes a workload to zero once every replica has sealed its gate. The seals open when the
// pods have left their Service, and a request that came meanwhile then wakes the workload.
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
	// After a failure the write may still have been made, so the seals are left to expire.
	return a.resize(ctx, key, scale, func(int32) int32 { return 0 })
}
