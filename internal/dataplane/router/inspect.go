package router

import (
	"context"
	"slices"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// conditionCopies is how many copies of a document a condition such as [@this].#(...) makes.
const conditionCopies = 2

// firstMatch returns the first step whose condition matches document, or nil.
func (r *run) firstMatch(ctx context.Context, steps []*step, document []byte) (match *step, isJSON bool, err error) {
	if isJSON, err = r.hold.ValidJSON(ctx, document); !isJSON {
		return nil, false, err
	}
	copies := conditionCopies * int64(len(document))
	if err := r.hold.Take(ctx, copies); err != nil {
		return nil, true, err
	}
	defer r.hold.Return(copies)
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.condition.Matches(document) }); i >= 0 {
		return steps[i], true, nil
	}
	return nil, true, nil
}

// predictionsAsInstances copies the text of the array, so that no number is rounded. It returns nil
// if data has no predictions.
func (r *run) predictionsAsInstances(ctx context.Context, data []byte) ([]byte, error) {
	if isJSON, err := r.hold.ValidJSON(ctx, data); !isJSON {
		return nil, err
	}
	predictions := httpbody.ParseJSON(data).Get("predictions")
	if !predictions.IsArray() || !predictions.Get("0").Exists() {
		return nil, nil
	}
	const opening = `{"instances":`
	mapped, err := r.allocate(ctx, len(opening)+len(predictions.Raw)+1)
	if err != nil {
		return nil, err
	}
	return append(append(append(mapped, opening...), predictions.Raw...), '}'), nil
}

// allocate returns an empty buffer, and charges its capacity to the request's memory.
func (r *run) allocate(ctx context.Context, capacity int) ([]byte, error) {
	if err := r.hold.Take(ctx, int64(capacity)); err != nil {
		return nil, err
	}
	return make([]byte, 0, capacity), nil
}

// release gives back the memory of a reply that nothing needs any more.
func (r *run) release(out reply) {
	if out.fault == nil {
		r.hold.Return(int64(cap(out.body)))
	}
}
