package stack

import (
	"context"
	"errors"
	"os"

	"github.com/berth-serving/berth/e2e/internal/cluster"
	"github.com/berth-serving/berth/e2e/internal/progress"
)

// Measure runs a benchmark on the cluster of the end-to-end tests, and removes that unless it is to be kept.
func Measure(benchmark func(context.Context, *Stack) error) error {
	c, err := cluster.Open(cluster.Tests, progress.To(os.Stderr))
	if err != nil {
		return err
	}
	return c.WhileLocked(func() (err error) {
		ctx, stop := cluster.UntilInterrupted()
		defer stop()
		if !cluster.Keep() {
			defer func() { err = errors.Join(err, c.Down(context.WithoutCancel(ctx))) }()
		}
		s, err := Start(ctx, c, os.Stderr)
		if err != nil {
			return err
		}
		return benchmark(ctx, s)
	})
}
