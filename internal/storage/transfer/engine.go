// Package transfer is the engine under every source. It reads objects in
// parallel ranges straight into files, hashes them as they arrive, and keeps a
// journal from which a later process can resume.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// DefaultPartSize is long enough to make the wait for a first byte a small
// cost, and short enough to keep the hash close behind the transfer.
const DefaultPartSize = 16 << 20

// Engine holds the limits of a transfer.
type Engine struct {
	// Connections bounds requests, and with them memory. Engines may share it.
	Connections *semaphore.Weighted
	// Files is how many files are read at once, and Parts how many ranges of each.
	Files, Parts int
	PartSize     int64
	Retry        remote.Retry
	// SkipChecksums leaves only sizes to be checked.
	SkipChecksums bool
	// Notice, if not nil, is told of a file that is kept although it could not be verified.
	Notice func(string)
}

// Job is a set of objects and the place for them.
type Job struct {
	// Objects have distinct, clean paths.
	Objects []Object
	// Dir gets the files and Journal the record of how far they are. Both belong
	// to the engine, which removes from them whatever is not of this job.
	Dir, Journal string
	// Installed, if not empty, is a folder that may hold some objects already.
	// One whose checksum proves it is left out of Dir.
	Installed string
	// Recorded describes the files in Installed. Keep, if not nil, is called with the path of each file that
	// need not be fetched.
	Recorded map[string]tree.Installed
	Keep     func(path string)
	// Has, if not nil, reports that a file need not be fetched, for a reason other than its checksum.
	Has func(path string) bool
	// Counters follow the job while it runs.
	Counters *Counters
}

// Counters tell how far a job is.
type Counters struct {
	// Bytes are on disk. Reused of them were there before this run.
	Bytes, Reused atomic.Int64
	// Files are whole. Verified of them have matched a checksum.
	Files, Verified atomic.Int64
}

// Run brings every object into the job's folder, or fails.
func (e *Engine) Run(ctx context.Context, job Job) error {
	files := make([]*file, len(job.Objects))
	for i := range job.Objects {
		files[i] = newFile(e, &job, &job.Objects[i])
	}
	journal, err := openJournal(job.Journal, files)
	if err != nil {
		return err
	}
	defer journal.Close()
	if err := prepare(job.Dir, files); err != nil {
		return err
	}
	if files, err = e.missing(ctx, files); err != nil {
		return err
	}
	var need int64
	for _, f := range files {
		held := f.held()
		job.Counters.Bytes.Add(held)
		job.Counters.Reused.Add(held)
		need += max(f.Size-held, 0)
	}
	if err := tree.CheckSpace(job.Dir, need); err != nil {
		return err
	}
	return e.each(ctx, files, func(ctx context.Context, f *file) error { return f.fetch(ctx, journal) })
}

// missing returns the files that are not installed already.
func (e *Engine) missing(ctx context.Context, files []*file) ([]*file, error) {
	var missing, candidates []*file
	for _, f := range files {
		if f.job.Has != nil && f.job.Has(f.Path) {
			if err := f.skip(); err != nil {
				return nil, err
			}
		} else if f.mayBeInstalled() {
			candidates = append(candidates, f)
		}
	}
	if err := e.each(ctx, candidates, func(ctx context.Context, f *file) error { return f.checkInstalled(ctx) }); err != nil {
		return nil, err
	}
	for _, f := range files {
		if !f.installed {
			missing = append(missing, f)
		} else if f.job.Keep != nil {
			f.job.Keep(f.Path)
		}
	}
	return missing, nil
}

func (e *Engine) each(ctx context.Context, files []*file, do func(context.Context, *file) error) error {
	return parallel(ctx, len(files), e.Files, func(ctx context.Context, i int) error {
		if err := do(ctx, files[i]); err != nil {
			return fmt.Errorf("%s: %w", files[i].Path, err)
		}
		return nil
	})
}

// parallel starts do for 0 to n-1 in order, on a fixed set of workers, whose
// stacks then grow only once. The first error stops the rest.
func parallel(ctx context.Context, n, workers int, do func(ctx context.Context, i int) error) error {
	if n == 1 {
		return do(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(n, workers) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// prepare deletes the files in dir that the journal does not list, and creates the folders for the files to come.
func prepare(dir string, files []*file) error {
	keep, dirs := map[string]bool{}, map[string]bool{}
	for _, f := range files {
		if f.held() > 0 {
			for parent := f.name(); len(parent) > len(dir); parent = filepath.Dir(parent) {
				keep[parent] = true
			}
		}
		dirs[path.Dir(f.Path)] = true
	}
	err := filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == dir || keep[name] {
			return err
		}
		if err := os.RemoveAll(name); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	dirs["."] = true
	for name := range dirs {
		if err := os.MkdirAll(filepath.Join(dir, name), tree.DirMode); err != nil {
			return err
		}
	}
	return nil
}
