// Command localmodel times how long a service takes to become Ready with no model, with a model
// that it downloads, and with the same model in a cache. It uses the cluster of the end-to-end tests.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/berth-serving/berth/e2e/internal/stack"
)

func main() {
	size := flag.Int("mib", 2048, "size of the model, in MiB")
	rounds := flag.Int("rounds", 3, "starts of each kind")
	flag.Parse()
	err := stack.Measure(func(ctx context.Context, s *stack.Stack) error {
		if err := s.InstallModelCache(ctx); err != nil {
			return err
		}
		return (&bench{Stack: s}).run(ctx, *size, max(*rounds, 1))
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
