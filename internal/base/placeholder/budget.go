package placeholder

import (
	"errors"
	"fmt"
)

const (
	// maxSize is the most that one template may hold or produce, in bytes.
	maxSize = 128 << 10
	// maxOutput is the most that all templates of one object may produce, in bytes.
	maxOutput = 1 << 20
	// maxSteps bounds the work for all templates of one object.
	maxSteps = 200_000
	// bytesPerStep is how much text may be parsed, compared or copied for the price of one step.
	bytesPerStep = 8
)

// ErrLimit is in the error of a template that is too large or too much work.
var ErrLimit = errors.New("past a limit")

var (
	errTooLarge      = fmt.Errorf("%w: a template and its result may have at most %d bytes", ErrLimit, maxSize)
	errTooMuchOutput = fmt.Errorf("%w: all templates of an object may produce at most %d bytes together; put large values in a ConfigMap", ErrLimit, maxOutput)
	errTooMuchWork   = fmt.Errorf("%w: all templates of an object may take at most %d steps together; use fewer loops, or loop over less", ErrLimit, maxSteps)
)

// A Budget is shared by all templates of one object, so that many small ones cannot cost more than
// a large one may. The zero value is a full budget. It is not safe for concurrent use.
type Budget struct{ steps, output int }

func (b *Budget) spend(steps int) error {
	if b.steps += steps; b.steps > maxSteps {
		return errTooMuchWork
	}
	return nil
}

// read charges for work that grows with the length of a text.
func (b *Budget) read(bytes int) error { return b.spend(bytes / bytesPerStep) }

func (b *Budget) produce(bytes int) error {
	if b.output += bytes; b.output > maxOutput {
		return errTooMuchOutput
	}
	return nil
}
