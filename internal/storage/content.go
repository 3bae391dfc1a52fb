package storage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// identifyByContent makes the digest of a web server's file its revision. Such a server's own versions
// cannot be compared over time: replicas behind one address each have their own, and some have none.
func (d *download) identifyByContent(ctx context.Context, name string, result *Result) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	sum, err := checksum.OfRange(ctx, sha256.New(), name, 0, info.Size())
	if err != nil {
		return err
	}
	if result.Revision = fmt.Sprintf("sha256:%x", sum); d.content != "" && d.content != result.Revision {
		return contentMoved{moved(d.content, result.Revision)}
	}
	return nil
}

// contentMoved is a change that listing the source again would not undo.
type contentMoved struct{ error }

func (e contentMoved) Unwrap() error { return e.error }

func moved(from, to string) error {
	return fault.New(fault.Changed, "the source has moved from revision %s to %s", from, cmp.Or(to, "none"))
}
