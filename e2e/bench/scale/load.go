package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/process"
)

const (
	// creators is how many services are created at once.
	creators = 8

	// maxMemory, in MiB, is the target for 3,000 InferenceServices.
	maxMemory = 256
)

// A cost is what a manager took for n services. Times are in milliseconds, and memory in MiB.
type cost struct {
	n, time, cpu, writes float64
	idle, peak           float64
	// These are of a restart, once the services have settled.
	restartTime, restartWrites, restartPeak float64
}

func (c cost) memoryEach() float64 { return (c.peak - c.idle) * 1024 / c.n }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (m *manager) peak() float64 { return float64(process.PeakMemory(m.Cmd)) / (1 << 20) }

// compareSizes runs n services, and a tenth as many, each on a cluster of its own.
func (b *bench) compareSizes(ctx context.Context, k *kind, n int) error {
	if n == 0 {
		return nil
	}
	var small, large cost
	var latency *latencies
	err := b.withCluster(ctx, fmt.Sprintf("%d %ss", n/10, k.name), []*kind{k}, func(ctx context.Context, r *rig) error {
		return inTurn(ctx, r, b.load(k, n/10, &small), restart(k, &small))
	})
	if err != nil {
		return err
	}
	steps := []step{b.load(k, n, &large), restart(k, &large)}
	if k == inferenceServices {
		latency = &latencies{}
		steps = append(steps, latency.whileSettled, latency.whileRolling)
	}
	err = b.withCluster(ctx, fmt.Sprintf("%d %ss", n, k.name), []*kind{k}, func(ctx context.Context, r *rig) error { return inTurn(ctx, r, steps...) })
	if err != nil {
		return err
	}

	b.heading(k.name+"s", n/10, n)
	b.pair("All Ready, s", small.time/1000, large.time/1000)
	b.pair("Time for each, ms", small.time/small.n, large.time/large.n)
	b.pair("Manager's CPU for each, ms", small.cpu/small.n, large.cpu/large.n)
	b.pair("Writes for each", small.writes/small.n, large.writes/large.n)
	b.pair("Memory before, MiB", small.idle, large.idle)
	b.pair("Peak memory, MiB", small.peak, large.peak)
	b.pair("Memory for each, KiB", small.memoryEach(), large.memoryEach())
	b.pair("Restart until idle, s", small.restartTime/1000, large.restartTime/1000)
	b.pair("Peak memory of a restart, MiB", small.restartPeak, large.restartPeak)
	b.limit("Writes of both restarts", small.restartWrites+large.restartWrites, 0)
	b.note("Growth of time for each, %", 100*(large.time/large.n/(small.time/small.n)-1))
	b.note("Growth of memory for each, %", 100*(large.memoryEach()/small.memoryEach()-1))
	if latency != nil {
		latency.report(&b.table)
		b.limit("Peak memory throughout, MiB", max(large.peak, large.restartPeak, latency.peak), maxMemory)
	}
	return nil
}

type step = func(context.Context, *rig) error

func inTurn(ctx context.Context, r *rig, steps ...step) (err error) {
	for i := 0; err == nil && i < len(steps); i++ {
		err = steps[i](ctx, r)
	}
	return err
}

// load creates n services as fast as it can, after one that warms the manager up.
func (b *bench) load(k *kind, n int, c *cost) step {
	return func(ctx context.Context, r *rig) error {
		m := r.managers[k]
		_, err := r.timeToReady(ctx, k.service(probeNamespace, "warm", shape{}))
		before, settleErr := m.settle(ctx, 1)
		if err := cmp.Or(err, settleErr); err != nil {
			return err
		}
		c.n, c.idle = float64(n), m.peak()
		name := fmt.Sprintf("%s-%d", k.manager, n)
		go m.profile(ctx, b.profiles, name+"-cpu", fmt.Sprintf("profile?seconds=%d", max(n/50, 1)))

		start, cpu := time.Now(), process.CPU(m.Cmd)
		var group errgroup.Group
		group.SetLimit(creators)
		services := make([]client.Object, n)
		for i := range services {
			services[i] = k.service(loadNamespace, fmt.Sprintf("m%d", i), shape{})
			group.Go(func() error { return r.Create(ctx, services[i]) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		end, err := r.awaitReady(ctx, services...)
		if err == nil && k.caughtUp != nil {
			err = poll.Until(ctx, waitTimeout, "the manager's last write", func(ctx context.Context) error { return k.caughtUp(ctx, r, n+1) })
		}
		if err != nil {
			return err
		}
		after, err := m.settle(ctx, n)
		c.time, c.cpu, c.writes, c.peak = milliseconds(end.Sub(start)), milliseconds(process.CPU(m.Cmd)-cpu), after.writes()-before.writes(), m.peak()
		m.profile(ctx, b.profiles, name+"-heap", "heap?gc=1")
		return err
	}
}

func restart(k *kind, c *cost) step {
	return func(ctx context.Context, r *rig) error {
		m, start := r.managers[k], time.Now()
		if err := m.restart(ctx); err != nil {
			return err
		}
		page, err := m.settle(ctx, int(c.n))
		c.restartTime, c.restartWrites, c.restartPeak = milliseconds(time.Since(start)), page.writes(), m.peak()
		return err
	}
}
