package main

import (
	"container/heap"
	"container/list"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
)

// The simulated fleet is about that of a model of 8 billion parameters. Times are in seconds.
const (
	fleetSize = 64
	// cacheTokens bounds each engine's prefix cache.
	cacheTokens, bytesPerToken = 200_000, 4
	prefillRate, tokenTime     = 10_000.0, 0.02
	// Decoding is half as fast in a batch of this size.
	slowBatch = 64.0

	// newsInterval is how often the gateway's replicas talk to each other.
	newsInterval = 0.1

	applications = 200
	// sessionRate is how many begin in a second. The figures count from warmUp to simulated.
	sessionRate, warmUp, simulated = 30.0, 300.0, 1200.0
)

// A segment is a piece of a prompt. Since it follows only one other, it stands for the prefix that it ends.
type segment struct{ text string }

func (s *segment) tokens() int { return len(s.text)/bytesPerToken + 1 }

// A session is the requests of one user. Its segments are a system prompt, a template that may be
// empty, and then each question and its answer. The template begins the user's first message.
type session struct {
	start    float64
	segments []*segment
	// pauses has the time before each later question.
	pauses []float64
}

const firstQuestion = 2

// newSessions draws applications by Zipf's law. A fifth of those put instructions before the user's
// first words. Two in five sessions are one request, and the others go on for five turns on average.
func newSessions(seed uint64) (all []*session) {
	w := newWriter(seed)
	var openings [][]*segment
	for range applications {
		template := &segment{}
		if w.IntN(5) == 0 {
			template.text = w.text(600, 0.7)
		}
		openings = append(openings, []*segment{{w.text(3000, 1)}, template})
	}
	popularity := rand.NewZipf(w.Rand, 1.1, 2, applications-1)
	for now := 0.0; now < simulated; now += w.ExpFloat64() / sessionRate {
		s := &session{start: now, segments: slices.Clone(openings[popularity.Uint64()])}
		for goesOn := 0.6; ; goesOn = 0.75 {
			s.segments = append(s.segments, &segment{w.text(300, 1.2)}, &segment{w.text(900, 0.8)})
			if w.Float64() >= goesOn {
				break
			}
			s.pauses = append(s.pauses, w.around(25, 1))
		}
		all = append(all, s)
	}
	return all
}

// A simulatedEngine evicts the segment that it has used least recently, and the end of a prompt before its start, as vLLM does.
type simulatedEngine struct {
	cached map[*segment]*list.Element
	order  list.List
	size   int

	running int
	// load is the time that its requests have run.
	load float64
}

// match returns the number of a prompt's first tokens that are in the cache.
func (e *simulatedEngine) match(prompt []*segment) (tokens int) {
	for _, s := range prompt {
		if e.cached[s] == nil {
			break
		}
		tokens += s.tokens()
	}
	return tokens
}

func (e *simulatedEngine) keep(prompt []*segment) {
	for _, s := range slices.Backward(prompt) {
		if element := e.cached[s]; element != nil {
			e.order.MoveToFront(element)
		} else {
			e.cached[s], e.size = e.order.PushFront(s), e.size+s.tokens()
		}
	}
	for e.size > cacheTokens {
		oldest := e.order.Remove(e.order.Back()).(*segment)
		delete(e.cached, oldest)
		e.size -= oldest.tokens()
	}
}

// An event is a question that is asked, or answered if done is set.
type event struct {
	at       float64
	session  *session
	question int
	engine   *simulatedEngine
	done     func()
}

// events is a heap, with the earliest first.
type events []*event

func (h events) Len() int           { return len(h) }
func (h events) Less(i, j int) bool { return h[i].at < h[j].at }
func (h events) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *events) Push(e any)        { *h = append(*h, e.(*event)) }

func (h *events) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// An outcome has the percentage of prompt tokens that were cached, and the highest load of an engine over the mean.
type outcome struct {
	hits, busiest float64
	requests      int
	// running is the mean number of requests on an engine.
	running float64
}

// simulate gives each request to one of a router's replicas, at random. It calls talk every newsInterval.
func simulate(ctx context.Context, seed uint64, sessions []*session, replicas int, newRouter func([]*simulatedEngine) router, talk func()) (o outcome, _ error) {
	engines, routers, random := make([]*simulatedEngine, fleetSize), make([]router, replicas), rand.New(rand.NewPCG(seed, 1))
	for i := range engines {
		engines[i] = &simulatedEngine{cached: map[*segment]*list.Element{}}
	}
	for i := range routers {
		routers[i] = newRouter(engines)
	}
	var queue events
	for _, s := range sessions {
		heap.Push(&queue, &event{at: s.start, session: s, question: firstQuestion})
	}
	var cached, total int
	for talked := 0.0; len(queue) > 0 && queue[0].at < simulated; {
		e := heap.Pop(&queue).(*event)
		for ; talked+newsInterval <= e.at; talked += newsInterval {
			talk()
		}
		if e.done != nil {
			e.end(&queue)
			continue
		}
		prompt := e.session.segments[:e.question+1]
		chosen, done, err := routers[random.IntN(replicas)](ctx, prompt)
		if err != nil {
			return o, err
		}
		counts := e.at >= warmUp
		hit, tokens, took := e.begin(engines[chosen], done, &queue)
		if counts {
			cached, total, o.requests = cached+hit, total+tokens, o.requests+1
			engines[chosen].load += took
		}
	}
	var loads []float64
	for _, e := range engines {
		loads = append(loads, e.load)
	}
	mean := sum(loads) / fleetSize
	o.hits, o.busiest, o.running = 100*float64(cached)/float64(total), slices.Max(loads)/mean, mean/(simulated-warmUp)
	return o, ctx.Err()
}

// begin runs the event's request on an engine, and puts the event back for its end.
func (e *event) begin(on *simulatedEngine, done func(), queue *events) (cached, tokens int, took float64) {
	prompt, answer := e.session.segments[:e.question+1], e.session.segments[e.question+1]
	for _, s := range prompt {
		tokens += s.tokens()
	}
	cached = on.match(prompt)
	on.keep(prompt)
	on.running++
	took = float64(tokens-cached)/prefillRate + float64(answer.tokens())*tokenTime*(1+float64(on.running)/slowBatch)
	e.at, e.engine, e.done = e.at+took, on, done
	heap.Push(queue, e)
	return cached, tokens, took
}

// end leaves the answer in the cache, and has the user think of the next question.
func (e *event) end(queue *events) {
	e.done()
	e.engine.running--
	e.engine.keep(e.session.segments[:e.question+2])
	if turn := (e.question - firstQuestion) / 2; turn < len(e.session.pauses) {
		heap.Push(queue, &event{at: e.at + e.session.pauses[turn], session: e.session, question: e.question + 2})
	}
}

func (b *bench) fleet(ctx context.Context) (err error) {
	sessions := newSessions(b.seed)
	var gateways gatewayReplicas
	run := func(replicas int, newRouter func([]*simulatedEngine) router) (o outcome) {
		if gateways = nil; err == nil {
			o, err = simulate(ctx, b.seed, sessions, replicas, newRouter, gateways.exchange)
		}
		return o
	}
	note := func(name string, o outcome) { b.note(name, "%.1f%%, %.2f", o.hits, o.busiest) }
	best, blind := run(1, allKnowing), run(1, roundRobin)
	for replicas := 1; replicas <= 2; replicas++ { // The chart has two.
		rival, own := run(replicas, kubeAI), run(replicas, gateways.add)
		if err != nil {
			return err
		}
		if replicas == 1 {
			b.heading("%d simulated engines: cache hits, and the highest load over the mean", fleetSize)
			b.note("requests, and how many run on an engine", "%d, %.1f", best.requests, best.running)
			note("round robin", blind)
			note("a router that knows every cache", best)
		}
		with := fmt.Sprintf(", %d replicas", replicas)
		if replicas == 1 {
			with = ", 1 replica"
		}
		note("KubeAI's method"+with, rival)
		note("the gateway"+with, own)
		b.atLeast("  its hits over those of the one that knows", "%.3f", own.hits/best.hits, 0.9)
		b.atLeast("  its hits over those of KubeAI's method", "%.3f", own.hits/rival.hits, 1)
		b.atMost("  its highest load over the mean", "%.2f", own.busiest, 1.25)
	}
	return nil
}
