// Package poll waits for conditions and, on a timeout, says what was still wrong.
package poll

import (
	"context"
	"fmt"
	"time"
)

const interval = 250 * time.Millisecond

// Until calls check until it returns nil. It gives up after timeout with check's last error.
func Until(ctx context.Context, timeout time.Duration, what string, check func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var complaint error
	for {
		err := check(limited)
		if err == nil {
			return nil
		}
		// Keep the previous error if the deadline cut this check short, since that one says more.
		if complaint == nil || limited.Err() == nil {
			complaint = err
		}
		select {
		case <-time.After(interval):
		case <-limited.Done():
			if ctx.Err() != nil {
				return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
			}
			return fmt.Errorf("waited %s for %s: %w", timeout, what, complaint)
		}
	}
}
