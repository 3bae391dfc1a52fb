package activator

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/netpolicy"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

const (
	// unreachableTime is how long a pod that refused a connection is skipped. Its endpoint may be gone by then.
	unreachableTime = 250 * time.Millisecond
	// sleepHoldTimeout lets requests through again if the leader dies before it scales to zero. It is well
	// above the time that a leader may take.
	sleepHoldTimeout = 4 * callTimeout
	// wakeInterval is how often a wake-up is tried again while requests wait.
	wakeInterval = time.Second
)

// A gate admits the requests of one Service to its pods, and holds them while there is none.
type gate struct {
	opts    *Options
	service client.ObjectKey
	budgets budgets
	// wake makes sure that the target has a replica.
	wake func(activation.Scale) error
	// answers counts the requests for kubectl berth top.
	answers report.Counter

	mu       sync.Mutex
	config   activation.ServiceConfig
	stable   pool
	canaries canaries
	// stableTurn is the part of the stable pods in the rotation with the canaries.
	stableTurn reverseproxy.Turn
	meter      meter
	// tally is nil unless a canary is being judged.
	tally *report.Tally
	// ports are the Service's, by number. The pools know them by name.
	ports map[int32]corev1.ServicePort
	held  int
	// changed is closed, and replaced, when a held request may have something new to try.
	changed chan struct{}
	// sleepHold is set from when this replica agrees to a sleep until the pods have gone. New requests are
	// held meanwhile.
	sleepHold *time.Timer
	waking    bool
	// lastError is the last failure to wake or to reach a pod.
	lastError error
}

func newGate(opts *Options, service client.ObjectKey, shared budgets, wake func(activation.Scale) error) *gate {
	return &gate{opts: opts, service: service, budgets: shared, wake: wake, meter: newMeter(time.Now()), ports: map[int32]corev1.ServicePort{}, changed: make(chan struct{})}
}

func (g *gate) notifyWaiters() {
	close(g.changed)
	g.changed = make(chan struct{})
}

// setPorts records the Service's ports. A port that was removed is remembered, for requests that still
// arrive on it.
func (g *gate) setPorts(ports []corev1.ServicePort) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, port := range ports {
		if port.Protocol == corev1.ProtocolTCP {
			g.ports[port.Port] = port
		}
	}
}

// update records the Service's config, and the EndpointSlices of its stable pods and of each canary's.
func (g *gate) update(config activation.ServiceConfig, stable []discoveryv1.EndpointSlice, canaries [][]discoveryv1.EndpointSlice) {
	g.mu.Lock()
	defer g.mu.Unlock()
	hadPods := g.stable.pods > 0
	// Even a Service without pods has a slice. With none, the Service is being made or removed,
	// and the pods that were known are the better guess.
	if len(stable) > 0 {
		g.stable = g.stable.next(stable, g.opts.Dial)
	}
	g.config, g.canaries = config, g.canaries.next(config, canaries, g.opts)
	g.tally = g.tally.For(config.Canary.Trial)
	if g.stable.pods == 0 {
		g.endSleepHoldLocked()
	} else if !hadPods {
		g.meter.add(0, time.Now()) // a slow start must not use up the idle time
	}
	g.notifyWaiters()
}

// retire is called when the Service is no longer proxied. Late requests still go to the known pods, but
// none is held.
func (g *gate) retire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.config = activation.ServiceConfig{Fault: "the activator no longer serves it", Permanent: true, PodLabels: g.config.PodLabels}
	g.canaries = nil
	g.endSleepHoldLocked()
}

// anyPod returns where one of the stable pods serves a port, or zero.
func (g *gate) anyPod(port int32) (at netip.AddrPort) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if servers := g.stable.servers[g.ports[port].Name]; len(servers) > 0 {
		at = servers[0].at
	}
	return at
}

// planned returns the labels of the pods that a wake-up starts, and the pod port behind a port of the Service.
func (g *gate) planned(port int32) (podLabels map[string]string, podPort int32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.config.PodLabels, g.ports[port].TargetPort.IntVal
}

// A request is the state of one HTTP request while it passes a gate.
type request struct {
	port   int32
	caller netpolicy.Endpoint
	// canary is nil for a request that goes to a stable pod.
	canary *canary
	// preferred is the pod that the gateway has chosen, if it has.
	preferred netip.Addr
	// server is where the request is in flight.
	server *server
	// tally counts its answer, as a canary's if onCanary. It may be nil.
	tally    *report.Tally
	onCanary bool
	// deadline is set when the request is first held.
	deadline time.Time
}

// enter counts a request as activity until leave.
func (g *gate) enter(port int32, caller netpolicy.Endpoint, preferred netip.Addr) *request {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.meter.add(1, time.Now())
	r := &request{port: port, caller: caller, preferred: preferred}
	if preferred.IsValid() { // The gateway keeps the shares itself.
		r.canary = g.canaries.with(g.ports[port].Name, preferred)
	} else {
		r.canary = g.canaries.choose(&g.stableTurn)
	}
	return r
}

func (g *gate) leave(r *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.meter.add(-1, time.Now())
	if r.server != nil {
		r.server.inFlight--
		g.lastError = nil
	}
}

// leaveCanary detaches the request from its pod, and reports whether that was meant to be a canary's. If
// so, a stable pod may be tried next.
func (g *gate) leaveCanary(r *request) (wasCanary bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.server.inFlight--
	wasCanary, r.server, r.canary = r.canary != nil, nil, nil
	return wasCanary
}

// markUnreachable detaches the request from a pod that could not be reached, and skips that pod for
// unreachableTime.
func (g *gate) markUnreachable(r *request, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := r.server
	s.inFlight--
	r.server, r.deadline, g.lastError = nil, cmp.Or(r.deadline, time.Now().Add(g.wakeTimeout())), cause
	if s.unreachable {
		return
	}
	s.unreachable = true
	time.AfterFunc(unreachableTime, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		s.unreachable = false
		g.notifyWaiters()
	})
}

func (g *gate) wakeTimeout() time.Duration {
	return cmp.Or(g.config.WakeTimeout.Duration, g.opts.WakeTimeout)
}

// assign chooses a pod for the request, and waits if there is none. The error is ctx's, or a refusal.
func (g *gate) assign(ctx context.Context, r *request) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !r.deadline.IsZero() && time.Now().After(r.deadline) {
		return g.timedOut()
	}
	if g.take(r) {
		return nil
	}
	// A request that is refused still starts the model for its next try.
	g.startWaking()
	if g.held >= g.opts.MaxHeld || !g.budgets.held.Take(g.service.Namespace, 1) {
		return &refusal{refusedFull, "too many requests are waiting for the model to start"}
	}
	g.held++
	defer func() {
		g.budgets.held.GiveBack(g.service.Namespace, 1)
		g.held--
	}()
	return g.hold(ctx, r)
}

// hold waits until a pod can take the request. It releases the lock while it waits.
func (g *gate) hold(ctx context.Context, r *request) error {
	r.deadline = cmp.Or(r.deadline, time.Now().Add(g.wakeTimeout()))
	waiting, cancel := context.WithDeadline(ctx, r.deadline)
	defer cancel()
	for !g.take(r) {
		switch {
		case g.config.Permanent:
			return &refusal{refusedFault, "the model cannot start: " + g.config.Fault}
		case ctx.Err() != nil:
			return ctx.Err()
		case waiting.Err() != nil:
			return g.timedOut()
		}
		g.startWaking()
		g.await(waiting.Done())
	}
	return nil
}

// await gives up the lock until something has changed, or until done.
func (g *gate) await(done <-chan struct{}) {
	changed := g.changed
	g.mu.Unlock()
	defer g.mu.Lock()
	select {
	case <-changed:
	case <-done:
	}
}

func (g *gate) timedOut() error {
	message := fmt.Sprintf("no pod of the model could take the request within %s", g.wakeTimeout())
	if g.config.Fault != "" {
		message += ": " + g.config.Fault
	} else if g.lastError != nil {
		message += ": " + g.lastError.Error()
	}
	return &refusal{refusedTimeout, message}
}

// take picks a pod if one is ready. A canary's request may go to a stable pod, but never the reverse, so a
// canary gets at most its share.
func (g *gate) take(r *request) bool {
	if r.canary != nil {
		r.server = r.canary.pool.pick(g.ports[r.port].Name, r.preferred)
	}
	if r.tally, r.onCanary = g.tally, r.server != nil; r.onCanary && r.canary.Trial == "" {
		r.tally = nil // A named canary is neither of the two revisions.
	}
	if r.server == nil && g.sleepHold == nil {
		r.server = g.stable.pick(g.ports[r.port].Name, r.preferred)
	}
	if r.server != nil {
		r.server.inFlight++
	}
	return r.server != nil
}

// startWaking has one goroutine ask for a replica, for as long as requests wait and no pod is ready.
func (g *gate) startWaking() {
	if g.waking || g.stable.pods > 0 || !g.config.Scale.IsSet() {
		return
	}
	g.waking = true
	go func(scale activation.Scale) {
		err := g.wake(scale)
		pause, cancel := context.WithTimeout(context.Background(), wakeInterval)
		defer cancel()
		g.mu.Lock()
		defer g.mu.Unlock()
		for g.lastError = err; g.stable.pods == 0 && pause.Err() == nil; {
			g.await(pause.Done())
		}
		if g.waking = false; g.held > 0 {
			g.startWaking()
		}
	}(g.config.Scale)
}

// tryHoldForSleep agrees to a sleep if this replica too has seen no request for the idle time. From then
// on it holds new requests, so that none goes to a pod that is about to stop.
func (g *gate) tryHoldForSleep() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	scale := g.config.Scale
	if !scale.IsSet() || scale.Min > 0 || g.stable.pods == 0 || g.meter.usage(time.Now()).Idle < cmp.Or(scale.Idle.Duration, g.opts.IdleTimeout) {
		return false
	}
	g.endSleepHoldLocked()
	g.sleepHold = time.AfterFunc(sleepHoldTimeout, g.endSleepHold)
	return true
}

func (g *gate) endSleepHold() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endSleepHoldLocked()
}

func (g *gate) endSleepHoldLocked() {
	if g.sleepHold != nil {
		g.sleepHold.Stop()
		g.sleepHold = nil
	}
	g.notifyWaiters()
}

// A gateState is a copy of a gate's state at one moment.
type gateState struct {
	usage
	scale                activation.Scale
	pods, inFlight, held int
	heldForSleep         bool
}

func (g *gate) read() gateState {
	g.mu.Lock()
	defer g.mu.Unlock()
	return gateState{g.meter.usage(time.Now()), g.config.Scale, g.stable.pods, g.meter.inFlight, g.held, g.sleepHold != nil}
}

func (g *gate) sample() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.meter.sample(time.Now())
}

func (g *gate) report() report.Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tally.Report()
}
