package router

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/graph"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// These texts are the same as in KServe's router, because clients may match on them.
var (
	noRoute         = &fault{status: http.StatusNotFound, cause: "None of the routes matched with the switch condition", fatal: true}
	invalidResponse = &fault{status: http.StatusInternalServerError, cause: "invalid response", fatal: true}
)

// noMemory fails the whole graph even at a Soft step, because the caller could not tell that the reply
// lacks that step's part.
var noMemory = &fault{status: http.StatusServiceUnavailable, cause: httpbody.ErrNoMemory.Error(), fatal: true}

func (r *run) node(ctx context.Context, n *node, input []byte, last bool) reply {
	if len(n.steps) == 0 {
		return (&fault{status: http.StatusInternalServerError, cause: fmt.Sprintf("node %q has no steps", n.name), fatal: true}).reply()
	}
	switch n.kind {
	case v1alpha1.Sequence:
		return r.sequence(ctx, n.steps, input, last)
	case v1alpha1.Ensemble:
		return r.ensemble(ctx, n.steps, input)
	case v1alpha1.Splitter:
		return r.step(ctx, byWeight(n.steps, rand.Int64N(graph.TotalWeight)), input, last)
	default:
		s, _, err := r.firstMatch(ctx, n.steps, input)
		if err != nil {
			return noMemory.reply()
		} else if s == nil {
			return noRoute.reply()
		}
		return r.step(ctx, s, input, last)
	}
}

// byWeight picks a step in proportion to the weights. Draw is a random number below their total.
func byWeight(steps []*step, draw int64) *step {
	for _, s := range steps[:len(steps)-1] {
		if draw -= s.weight; draw < 0 {
			return s
		}
	}
	return steps[len(steps)-1]
}

func (r *run) sequence(ctx context.Context, steps []*step, input []byte, last bool) (previous reply) {
	for i, s := range steps {
		if end, ends := r.endsBefore(ctx, s, previous); ends {
			return end
		}
		data := input
		if s.takesResponse {
			data = previous.body
		}
		next := r.mappedStep(ctx, s, data, last && i == len(steps)-1)
		r.release(previous)
		previous = next
		if previous.endsNode(s) || (previous.fault != nil && (ctx.Err() != nil || time.Now().After(r.deadline))) {
			break
		}
	}
	return previous
}

// mappedStep is step, with the step's mapPredictionsToInstances applied.
func (r *run) mappedStep(ctx context.Context, s *step, input []byte, last bool) reply {
	if !s.mapPredictions {
		return r.step(ctx, s, input, last)
	}
	mapped, err := r.predictionsAsInstances(ctx, input)
	if err != nil {
		return noMemory.reply()
	} else if mapped == nil {
		return r.step(ctx, s, input, last)
	}
	defer r.hold.Return(int64(cap(mapped)))
	return r.step(ctx, s, mapped, last)
}

// endsBefore reports whether a Sequence stops before the step s, and with which reply.
func (r *run) endsBefore(ctx context.Context, s *step, previous reply) (reply, bool) {
	if s.condition == "" {
		// A step that could not be reached left nothing to pass on.
		return previous, s.takesResponse && previous.fault != nil
	}
	switch match, isJSON, err := r.firstMatch(ctx, []*step{s}, previous.body); {
	case err != nil:
		return noMemory.reply(), true
	case !isJSON:
		return invalidResponse.reply(), true
	case match != nil:
		return previous, false
	case previous.ok():
		previous.status = http.StatusOK
	}
	return previous, true
}

func (r *run) ensemble(ctx context.Context, steps []*step, input []byte) reply {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	replies, done := make([]reply, len(steps)), make([]chan struct{}, len(steps))
	for i, s := range steps {
		done[i] = make(chan struct{})
		running.Go(func() {
			defer close(done[i])
			replies[i] = r.step(ctx, s, input, false)
		})
	}
	// Hard steps come first, so that the failure of one does not wait for a Soft one.
	for _, hard := range []bool{true, false} {
		for i, s := range steps {
			if s.hard != hard {
				continue
			}
			if <-done[i]; replies[i].endsNode(s) {
				return replies[i]
			}
		}
	}
	return r.merge(ctx, steps, replies)
}

// merge joins the replies into one JSON object. The Ensemble fails if all its steps did.
func (r *run) merge(ctx context.Context, steps []*step, replies []reply) reply {
	merged, size := reply{status: replies[0].status, contentType: jsonType}, len("{")
	for i, part := range replies {
		defer r.release(part)
		switch isJSON, err := r.hold.ValidJSON(ctx, part.body); {
		case err != nil:
			return noMemory.reply()
		case !isJSON && part.ok():
			return (&fault{status: http.StatusInternalServerError, cause: steps[i].title + " answered with something other than JSON", fatal: true}).reply()
		case !isJSON:
			replies[i] = (&fault{status: part.status, cause: fmt.Sprintf("%s answered %d: %.1000s", steps[i].title, part.status, part.body)}).reply()
		case part.ok():
			merged.status = http.StatusOK
		}
		size += len(steps[i].quotedKey) + len(replies[i].body) + len(":,")
	}
	body, err := r.allocate(ctx, size)
	if err != nil {
		return noMemory.reply()
	}
	body = append(body, '{')
	for i, part := range replies {
		body = append(append(body, steps[i].quotedKey...), ':')
		body = append(append(body, part.body...), ',')
	}
	body[len(body)-1] = '}'
	merged.body = body
	return merged
}
