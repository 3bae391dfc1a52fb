package transfer

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// errNoRanges means that a server sent a whole object when asked for a part.
var errNoRanges = errors.New("the server ignores ranges")

// file is an object on its way to disk.
type file struct {
	*Object
	engine *Engine
	job    *Job

	parts     []part
	sum       checksum.Sum
	installed bool
	// digest is that of the bytes that were last verified.
	digest []byte

	// These are set while the file is being fetched.
	out     *os.File
	journal *journal
	grew    chan struct{} // wakes the hasher
}

// part is a range of a file, of which the first done bytes are on disk.
type part struct {
	Range
	done atomic.Int64
}

func newFile(e *Engine, job *Job, object *Object) *file {
	f := &file{Object: object, engine: e, job: job, sum: object.Sum}
	if !f.resumable() {
		f.unsplit()
		return f
	}
	f.parts = make([]part, (f.Size-1)/e.PartSize+1)
	for i := range f.parts {
		offset := int64(i) * e.PartSize
		f.parts[i].Range = Range{offset, min(e.PartSize, f.Size-offset)}
	}
	return f
}

func (f *file) name() string { return filepath.Join(f.job.Dir, f.Path) }

func (f *file) resumable() bool { return f.Version != "" && f.Size > 0 }

// unsplit makes the file one empty part.
func (f *file) unsplit() { f.parts = []part{{Range: Range{0, f.Size}}} }

func (f *file) held() (n int64) {
	for i := range f.parts {
		n += f.parts[i].done.Load()
	}
	return n
}

func (f *file) fetch(ctx context.Context, journal *journal) (err error) {
	mode := os.FileMode(tree.FileMode)
	if f.Executable {
		mode = tree.ExecMode
	}
	if f.out, err = os.OpenFile(f.name(), os.O_CREATE|os.O_RDWR, mode); err != nil {
		return err
	}
	defer func() {
		// NFS may report a failed write only now.
		if closeErr := f.out.Close(); closeErr != nil && err == nil {
			err = errors.Join(closeErr, os.Remove(f.name()))
		}
	}()
	f.journal = journal

	err = f.fill(ctx)
	if errors.Is(err, errNoRanges) {
		if err = f.forget(); err == nil {
			f.unsplit()
			err = f.fill(ctx)
		}
	}
	if fault.KindOf(err) == fault.Mismatch {
		err = f.refill(ctx)
	}
	if fault.KindOf(err) == fault.Mismatch {
		return errors.Join(err, f.forget())
	}
	if err == nil && f.Confirm != nil {
		err = f.Confirm(ctx)
	}
	if err == nil {
		f.count()
	}
	return err
}

// refill fetches a file again after a checksum mismatch, since the bytes may have been damaged in transit
// or left damaged by an earlier run. If the checksum is only a guess, the file is accepted when both reads
// agree.
func (f *file) refill(ctx context.Context) (err error) {
	if f.Distrust != nil {
		f.Distrust()
	}
	reads := 1
	if f.sum.Trust == checksum.Guessed {
		reads = 2
	}
	for range reads {
		previous := f.digest
		if err := f.forget(); err != nil {
			return err
		}
		if err = f.fill(ctx); fault.KindOf(err) != fault.Mismatch {
			return err
		}
		if f.sum.Trust == checksum.Guessed && bytes.Equal(previous, f.digest) {
			if f.sum = (checksum.Sum{}); f.engine.Notice != nil {
				f.engine.Notice(f.Path + " is kept unverified; its ETag is not its MD5, but two reads gave the same bytes")
			}
			return nil
		}
	}
	return err
}

func (f *file) count() {
	f.job.Counters.Files.Add(1)
	if f.checked() || f.Size == 0 {
		f.job.Counters.Verified.Add(1)
	}
}

// forget drops all that is on disk.
func (f *file) forget() error {
	for i := range f.parts {
		if lost := f.parts[i].done.Swap(0); lost > 0 {
			f.job.Counters.Bytes.Add(-lost)
			if err := f.journal.record(f, &f.parts[i]); err != nil {
				return err
			}
		}
	}
	return f.out.Truncate(0)
}

// fill fetches what is missing and verifies the file.
func (f *file) fill(ctx context.Context) error {
	if len(f.parts) > 1 || f.held() > 0 || (!f.SumInBody && f.Size != 0) {
		if err := f.findSum(ctx); err != nil {
			return err
		}
	}
	if len(f.parts) > 1 && f.checked() {
		return f.fetchAndVerify(ctx)
	}
	err := parallel(ctx, len(f.parts), f.engine.Parts, func(ctx context.Context, i int) error {
		return f.fetchPart(ctx, &f.parts[i])
	})
	if err != nil || !f.checked() {
		return err
	}
	// A single part may be started again, so it cannot be hashed as it comes.
	return f.verify(ctx, f.out, f.held(), nil)
}
