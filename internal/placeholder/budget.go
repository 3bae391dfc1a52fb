package placeholder

import "fmt"

const (
	// maxSize is the most that one template may hold or produce, in bytes.
	maxSize = 128 << 10
	// maxOutput is the most that all templates of one object may produce, in bytes.
	maxOutput = 1 << 20
	// maxSteps bounds the work for all templates of one object. Berth's largest presets take under 2,000.
	maxSteps = 200_000
	// bytesPerStep is how much text may be parsed, compared or copied for the price of one step.
	bytesPerStep = 8
)

var (
	errTooLarge      = fmt.Errorf("a template and its result may have at most %d bytes", maxSize)
	errTooMuchOutput = fmt.Errorf("all templates of an object may produce at most %d bytes together; put large values in a ConfigMap", maxOutput)
	errTooMuchWork   = fmt.Errorf("all templates of an object may take at most %d steps together; use fewer loops, or loop over less", maxSteps)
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
