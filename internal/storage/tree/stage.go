package tree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-serving/berth/internal/base/digest"
)

const lockPoll = 200 * time.Millisecond

var stageNames = regexp.MustCompile(`^` + regexp.QuoteMeta(StagePrefix) + `[0-9a-f]{16}$`)

func stageName(source string) string { return StagePrefix + digest.Bytes([]byte(source)) }

func isStage(entry fs.DirEntry) bool { return entry.IsDir() && stageNames.MatchString(entry.Name()) }

// Stage is a hidden folder in the destination, where a download is put
// together. It outlives a crash, so that the next run can resume.
type Stage struct {
	dir  string
	lock *os.File
}

// OpenStage creates or reopens the stage of one source. If another process has
// it, as when replicas share a volume, it calls waiting and waits.
func OpenStage(ctx context.Context, dest, source string, waiting func()) (*Stage, error) {
	s := &Stage{dir: filepath.Join(dest, stageName(source))}
	for first := true; ; first = false {
		// Try again if another process removes the stage between our creating and locking it.
		if err := os.MkdirAll(s.dir, DirMode); err != nil && (!first || !errors.Is(err, fs.ErrExist)) {
			return nil, err
		}
		if locked, err := s.tryLock(); err != nil {
			return nil, err
		} else if locked {
			return s, nil
		}
		if first {
			waiting()
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *Stage) tryLock() (bool, error) {
	lock, err := os.OpenFile(s.Path("lock"), os.O_CREATE|os.O_RDWR, FileMode)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil // The holder has just removed the stage.
	} else if err != nil {
		return false, err
	}
	// Any other error means a file system without locks, which we still serve.
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) || unlinked(lock) {
		return false, lock.Close()
	}
	s.lock = lock
	return true, nil
}

func unlinked(f *os.File) bool {
	held, err := f.Stat()
	if err != nil {
		return true
	}
	named, err := os.Stat(f.Name())
	return err != nil || !os.SameFile(held, named)
}

// Path returns the place in the stage that has this name.
func (s *Stage) Path(name string) string { return filepath.Join(s.dir, name) }

// Close releases the stage and keeps it for a later run.
func (s *Stage) Close() error { return s.lock.Close() }

// Remove deletes the stage and releases it.
func (s *Stage) Remove() error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if entry.Name() != "lock" {
			err = errors.Join(err, os.RemoveAll(s.Path(entry.Name())))
		}
	}
	// Remove the lock file last, and close it before removing its folder, because NFS keeps a file that is open.
	err = errors.Join(err, os.Remove(s.lock.Name()), s.lock.Close())
	_ = os.Remove(s.dir) // It fails if a waiting process has moved in, which will remove it.
	return err
}

// RemoveAbandoned deletes the stages in dest that no process holds, but for those of the wanted sources.
func RemoveAbandoned(dest string, wanted []string) (err error) {
	publishing.Lock()
	defer publishing.Unlock()
	entries, _ := os.ReadDir(dest) // Without a folder there is no stage.
	for _, entry := range entries {
		if !isStage(entry) || slices.ContainsFunc(wanted, func(source string) bool { return stageName(source) == entry.Name() }) {
			continue
		}
		s := &Stage{dir: filepath.Join(dest, entry.Name())}
		locked, lockErr := s.tryLock()
		if err = errors.Join(err, lockErr); locked {
			err = errors.Join(err, s.Remove())
		}
	}
	return err
}
