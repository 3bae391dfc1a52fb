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

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/netpolicy"
)

const (
	// benchTime keeps requests from a pod that refused a connection, until its endpoint may have gone.
	benchTime = 250 * time.Millisecond
	// sealTime ends a seal whose leader has died. It is well above the time that a leader may take.
	sealTime = 4 * callTimeout
	// wakeInterval is how often a wake-up is tried again while requests wait.
	wakeInterval = time.Second
)

// A gate admits the requests of one Service to its pods, and holds them while there is none.
type gate struct {
	opts      *Options
	namespace string
	budgets   budgets
	// wake makes sure that the target has a replica.
	wake func(activation.Scale) error

	mu             sync.Mutex
	terms          activation.ServiceConfig
	stable, canary pool
	meter          meter
	// ports are the Service's, by number. The pools know them by name.
	ports map[int32]corev1.ServicePort
	// owed is the canary's claim to the next request, in percent.
	owed int64
	held int
	// changed is closed, and replaced, when a held request may have something new to try.
	changed chan struct{}
	// seal is set from when this replica agrees to a sleep until the pods have gone.
	seal   *time.Timer
	waking bool
	// trouble is the last failure to wake or to reach a pod.
	trouble error
}

func newGate(opts *Options, namespace string, shared budgets, wake func(activation.Scale) error) *gate {
	return &gate{opts: opts, namespace: namespace, budgets: shared, wake: wake, meter: newMeter(time.Now()), ports: map[int32]corev1.ServicePort{}, changed: make(chan struct{})}
}

func (g *gate) announce() {
	close(g.changed)
	g.changed = make(chan struct{})
}

// name takes in the Service's ports. One that has gone keeps its name, for stragglers.
func (g *gate) name(ports []corev1.ServicePort) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, port := range ports {
		if port.Protocol == corev1.ProtocolTCP {
			g.ports[port.Port] = port
		}
	}
}

// update takes in the terms, and the EndpointSlices of the Services that they name.
func (g *gate) update(terms activation.ServiceConfig, stable, canary []discoveryv1.EndpointSlice) {
	g.mu.Lock()
	defer g.mu.Unlock()
	hadPods := g.stable.pods > 0
	// Even a Service without pods has a slice. With none, the Service is being made or removed,
	// and the pods that were known are the better guess.
	if len(stable) > 0 {
		g.stable = g.stable.next(stable, g.opts.Dial)
	}
	g.terms, g.canary = terms, g.canary.next(canary, g.opts.Dial)
	if g.stable.pods == 0 {
		g.unsealLocked()
	} else if !hadPods {
		g.meter.add(0, time.Now()) // a slow start must not use up the idle time
	}
	g.announce()
}

// retire has the gate serve stragglers from the pods that it knows, and hold nothing.
func (g *gate) retire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.terms = activation.ServiceConfig{Fault: "the activator no longer serves it", Permanent: true, PodLabels: g.terms.PodLabels}
	g.unsealLocked()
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

// planned returns the labels of the pods that a wake-up starts, and their number for a port.
func (g *gate) planned(port int32) (podLabels map[string]string, podPort int32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.terms.PodLabels, g.ports[port].TargetPort.IntVal
}

// A ticket is one request's way through a gate.
type ticket struct {
	port   int32
	caller netpolicy.Endpoint
	canary bool
	// server is where the request is in flight.
	server *server
	// deadline is set when the request is first held.
	deadline time.Time
}

// enter counts a request as activity until leave.
func (g *gate) enter(port int32, caller netpolicy.Endpoint) *ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.meter.add(1, time.Now())
	t := &ticket{port: port, caller: caller}
	if g.owed += g.terms.Canary.Percent; g.owed >= 100 {
		g.owed, t.canary = g.owed%100, true
	}
	return t
}

func (g *gate) leave(t *ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.meter.add(-1, time.Now())
	if t.server != nil {
		t.server.inFlight--
		g.trouble = nil
	}
}

// leaveCanary takes back a ticket's server, and reports whether a stable pod may stand in for it.
func (g *gate) leaveCanary(t *ticket) (wasCanary bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t.server.inFlight--
	wasCanary, t.server, t.canary = t.canary, nil, false
	return wasCanary
}

// bench takes back a ticket's server, which could not be reached.
func (g *gate) bench(t *ticket, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := t.server
	s.inFlight--
	t.server, t.deadline, g.trouble = nil, cmp.Or(t.deadline, time.Now().Add(g.wakeTimeout())), cause
	if s.benched {
		return
	}
	s.benched = true
	time.AfterFunc(benchTime, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		s.benched = false
		g.announce()
	})
}

func (g *gate) wakeTimeout() time.Duration {
	return cmp.Or(g.terms.WakeTimeout.Duration, g.opts.WakeTimeout)
}

// assign gives the ticket a server, and waits for one if it must. The error is ctx's, or a refusal.
func (g *gate) assign(ctx context.Context, t *ticket) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.deadline.IsZero() && time.Now().After(t.deadline) {
		return g.timedOut()
	}
	if g.take(t) {
		return nil
	}
	// A request that is refused still starts the model for its next try.
	g.startWaking()
	if g.held >= g.opts.MaxHeld || !g.budgets.held.take(g.namespace, 1) {
		return &refusal{refusedFull, "too many requests are waiting for the model to start"}
	}
	g.held++
	defer func() {
		g.budgets.held.giveBack(g.namespace, 1)
		g.held--
	}()
	return g.hold(ctx, t)
}

// hold gives up the lock while it waits.
func (g *gate) hold(ctx context.Context, t *ticket) error {
	t.deadline = cmp.Or(t.deadline, time.Now().Add(g.wakeTimeout()))
	waiting, cancel := context.WithDeadline(ctx, t.deadline)
	defer cancel()
	for !g.take(t) {
		switch {
		case g.terms.Permanent:
			return &refusal{refusedFault, "the model cannot start: " + g.terms.Fault}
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
	if g.terms.Fault != "" {
		message += ": " + g.terms.Fault
	} else if g.trouble != nil {
		message += ": " + g.trouble.Error()
	}
	return &refusal{refusedTimeout, message}
}

// take never gives a canary more than its share, but lets the stable pods stand in for it.
func (g *gate) take(t *ticket) bool {
	if t.canary {
		t.server = g.canary.pick(g.ports[t.port].Name)
	}
	if t.server == nil && g.seal == nil {
		t.server = g.stable.pick(g.ports[t.port].Name)
	}
	if t.server != nil {
		t.server.inFlight++
	}
	return t.server != nil
}

// startWaking has one goroutine ask for a replica, for as long as requests wait and no pod is ready.
func (g *gate) startWaking() {
	if g.waking || g.stable.pods > 0 || !g.terms.Scale.IsSet() {
		return
	}
	g.waking = true
	go func(scale activation.Scale) {
		err := g.wake(scale)
		pause, cancel := context.WithTimeout(context.Background(), wakeInterval)
		defer cancel()
		g.mu.Lock()
		defer g.mu.Unlock()
		for g.trouble = err; g.stable.pods == 0 && pause.Err() == nil; {
			g.await(pause.Done())
		}
		if g.waking = false; g.held > 0 {
			g.startWaking()
		}
	}(g.terms.Scale)
}

// trySeal agrees to a sleep if this replica too has seen no request for the idle time. From then
// on it holds new requests, so that none goes to a pod that is about to stop.
func (g *gate) trySeal() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	scale := g.terms.Scale
	if !scale.IsSet() || scale.Min > 0 || g.stable.pods == 0 || g.meter.usage(time.Now()).Idle < cmp.Or(scale.Idle.Duration, g.opts.IdleTimeout) {
		return false
	}
	g.unsealLocked()
	g.seal = time.AfterFunc(sealTime, g.unseal)
	return true
}

func (g *gate) unseal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unsealLocked()
}

func (g *gate) unsealLocked() {
	if g.seal != nil {
		g.seal.Stop()
		g.seal = nil
	}
	g.announce()
}

// A reading is a gate's state at one moment.
type reading struct {
	usage
	scale                activation.Scale
	pods, inFlight, held int
	sealed               bool
}

func (g *gate) read() reading {
	g.mu.Lock()
	defer g.mu.Unlock()
	return reading{g.meter.usage(time.Now()), g.terms.Scale, g.stable.pods, g.meter.inFlight, g.held, g.seal != nil}
}

func (g *gate) sample() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.meter.sample(time.Now())
}
