package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// checked reports whether the file is to be verified by checksum.
func (f *file) checked() bool { return !f.engine.SkipChecksums && !f.sum.IsZero() }

func (f *file) findSum(ctx context.Context) error {
	if f.engine.SkipChecksums || f.FindSum == nil || !f.sum.IsZero() {
		return nil
	}
	return f.engine.Retry.Do(ctx, func() (err error) {
		f.sum, err = f.FindSum(ctx)
		return err
	})
}

// verify hashes the first size bytes of r. Ranges arrive out of order and a
// hash needs them in order, so it reads them back from the page cache rather
// than hold them in memory. If await is not nil, it says how far r is written.
func (f *file) verify(ctx context.Context, r io.ReaderAt, size int64, await func(context.Context, int64) (int64, error)) (err error) {
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	h := f.sum.Algorithm.New(size)
	for offset := int64(0); offset < size; {
		end := size
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if await != nil {
			if end, err = await(ctx, offset); err != nil {
				return err
			}
		}
		chunk := buf[:min(end-offset, bufferSize)]
		if _, err := r.ReadAt(chunk, offset); err != nil {
			return err
		}
		h.Write(chunk)
		offset += int64(len(chunk))
	}
	f.digest = h.Sum(nil)
	return f.sum.Check(f.digest)
}

func (f *file) installedName() string { return filepath.Join(f.job.Installed, f.Path) }

func (f *file) mayBeInstalled() bool {
	if f.job.Installed == "" || f.engine.SkipChecksums || (f.sum.IsZero() && f.FindSum == nil) {
		return false
	}
	if f.sum.Trust == checksum.Declared && f.job.Recorded[f.Path].Version != f.Version {
		return false
	}
	info, err := os.Lstat(f.installedName())
	return err == nil && info.Mode().IsRegular() && info.Size() == f.Size && !f.isBehindLink()
}

// isBehindLink reports whether a folder on the way to the installed file is a link, which the new version may remove.
func (f *file) isBehindLink() bool {
	for dir := filepath.Dir(f.Path); dir != "."; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(f.job.Installed, dir)); err != nil || !info.IsDir() {
			return true
		}
	}
	return false
}

// checkInstalled skips the transfer if the destination already has the same bytes, as it does when
// Kubernetes runs an init container again.
func (f *file) checkInstalled(ctx context.Context) error {
	if err := f.findSum(ctx); err != nil || !f.checked() {
		return err
	}
	existing, err := os.Open(f.installedName())
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer existing.Close()
	if err := f.verify(ctx, existing, f.Size, nil); fault.KindOf(err) == fault.Mismatch {
		return nil
	} else if err != nil {
		return err
	}
	return f.skip()
}

// skip counts the file as installed, and drops any part of it that was fetched.
func (f *file) skip() error {
	f.installed = true
	f.job.Counters.Bytes.Add(f.Size)
	f.job.Counters.Reused.Add(f.Size)
	f.count()
	if err := os.Remove(f.name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
