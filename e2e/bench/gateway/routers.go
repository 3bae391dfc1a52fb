package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/berth-serving/berth/internal/dataplane/gateway/balance"
)

// loadBound is how far above the mean the rivals let an engine's running requests go.
const loadBound = 1.25

// A router chooses an engine for a prompt. Done is called when the request has ended.
type router func(ctx context.Context, prompt []*segment) (engine int, done func(), _ error)

func roundRobin([]*simulatedEngine) router {
	sent := 0
	return func(context.Context, []*segment) (int, func(), error) {
		sent++
		return sent % fleetSize, func() {}, nil
	}
}

// allKnowing looks into every cache. Of the engines within the bound on load it takes the one with the longest prefix, and then the idlest.
func allKnowing(engines []*simulatedEngine) router {
	return func(_ context.Context, prompt []*segment) (best int, _ func(), _ error) {
		total, longest := 1, -1
		for _, e := range engines {
			total += e.running
		}
		bound := int(math.Ceil(loadBound * float64(total) / fleetSize))
		for i, e := range engines {
			if n := e.match(prompt); e.running < bound && (n > longest || (n == longest && e.running < engines[best].running)) {
				best, longest = i, n
			}
		}
		return best, func() {}, nil
	}
}

// kubeAI is consistent hashing with bounded loads, with that project's defaults: the key is the first
// 100 characters of the first user message, and each engine has 256 points on the ring.
func kubeAI([]*simulatedEngine) router {
	type point struct {
		hash   uint64
		engine int
	}
	var ring []point
	for i := range fleetSize * 256 {
		ring = append(ring, point{xxhash.Sum64String(fmt.Sprint("engine-", i/256, "-", i%256)), i / 256})
	}
	byHash := func(a, b point) int { return cmp.Compare(a.hash, b.hash) }
	slices.SortFunc(ring, byHash)
	inFlight, total := make([]int, fleetSize), 0
	return func(_ context.Context, prompt []*segment) (int, func(), error) {
		message := prompt[firstQuestion-1].text + prompt[firstQuestion].text
		at, _ := slices.BinarySearchFunc(ring, point{hash: xxhash.Sum64String(message[:min(len(message), 100)])}, byHash)
		for float64(inFlight[ring[at%len(ring)].engine]) > loadBound*float64(total+1)/fleetSize {
			at++
		}
		engine := ring[at%len(ring)].engine
		inFlight[engine], total = inFlight[engine]+1, total+1
		return engine, func() { inFlight[engine], total = inFlight[engine]-1, total-1 }, nil
	}
}

// gatewayReplicas are the gateway's own routers.
type gatewayReplicas []*balance.Service

// exchange has them tell each other where their requests went, as they do every newsInterval.
func (all *gatewayReplicas) exchange() {
	for _, from := range *all {
		placements := from.TakePlacements()
		for _, to := range *all {
			if to != from {
				to.Hear(placements)
			}
		}
	}
}

// add returns a further one. Its engines give no metrics, since those age by the real clock.
// So, as with kubeAI, a replica knows only the load of its own requests.
func (all *gatewayReplicas) add([]*simulatedEngine) router {
	var asked sync.WaitGroup
	asked.Add(fleetSize)
	service := balance.NewService(balance.Options{MaxPerPod: 256, MaxQueued: 1000, QueueTimeout: time.Second, Dial: func(context.Context, string, string) (net.Conn, error) {
		asked.Done()
		return nil, errors.New("a simulated engine takes no connection")
	}}, nil)
	pods := make([]netip.AddrPort, fleetSize)
	for i := range pods {
		pods[i] = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 1, byte(i)}), 8000)
	}
	service.Update([]balance.Revision{{Percent: 100, Pods: pods}})
	*all = append(*all, service)

	var first sync.Once
	return func(ctx context.Context, prompt []*segment) (int, func(), error) {
		parts, opening := make([]string, len(prompt)), 0
		for i, s := range prompt {
			if parts[i] = s.text; i <= firstQuestion {
				opening += len(s.text)
			}
		}
		lease, err := service.Acquire(ctx, namespace, balance.NewPrompt("model", parts, opening))
		if err != nil {
			return 0, nil, err
		}
		first.Do(func() { // It lifts the low limit with which a pod starts.
			service.Tick(context.WithoutCancel(ctx), time.Now())
			asked.Wait()
		})
		return slices.Index(pods, lease.Pod.Address), func() { lease.Release(false) }, nil
	}
}
