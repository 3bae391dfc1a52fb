package monitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/serving/judge"
)

const sampleInterval = 2 * time.Second

// A SamplesWatch has a canary answer its samples.
type SamplesWatch struct {
	// ID stands for the attempt and the samples.
	ID      string
	Samples []serving.Sample
	// Canary and Stable are the base URLs of one ready pod each. Stable may be empty, and TLS nil.
	Canary, Stable string
	TLS            *offer.TLS
}

func (w SamplesWatch) identity() string { return w.ID }

// Samples is how a canary has answered them.
type Samples struct {
	ID      string
	Result  serving.CheckResult
	Message string
}

type samplesTask struct {
	// passed counts the samples that need not be sent again.
	passed int
	last   Samples
}

func (t *samplesTask) Poll(ctx context.Context, w SamplesWatch) (_ Samples, wake bool, _ time.Duration) {
	before := t.last
	if before.Result != serving.CheckFailed {
		t.last = Samples{ID: w.ID}
		t.last.Result, t.last.Message = t.send(ctx, w)
	}
	return t.last, t.last != before, sampleInterval
}

func (t *samplesTask) send(ctx context.Context, w SamplesWatch) (_ serving.CheckResult, message string) {
	transport := newTransport(w.TLS.Config())
	for ; t.passed < len(w.Samples); t.passed++ {
		sample := w.Samples[t.passed]
		switch err := judge.Ask(ctx, transport, w.Canary, sample); {
		case err == nil:
		case errors.Is(err, judge.ErrNoAnswer):
			return serving.CheckWaiting, fmt.Sprintf("sample %s %v", sample.Name, err)
		case errors.Is(err, judge.ErrStatus) && w.Stable != "" && errors.Is(judge.Ask(ctx, transport, w.Stable, sample), judge.ErrStatus):
			return serving.CheckWaiting, fmt.Sprintf("sample %s fails on the stable revision too; on the canary it %v", sample.Name, err)
		default:
			return serving.CheckFailed, fmt.Sprintf("sample %s %v", sample.Name, err)
		}
	}
	return serving.CheckPassing, ""
}
