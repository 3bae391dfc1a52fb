package source

import (
	"context"
)

// A Put makes one attempt to write an object to a bucket.
type Put func(ctx context.Context, key string, data []byte) error
