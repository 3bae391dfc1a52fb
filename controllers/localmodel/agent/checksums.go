package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// checksumPeriod is how often every file is read again, to find damage that changes neither its size nor its times.
const checksumPeriod = 7 * 24 * time.Hour

// A checksumRun reads the files of one copy in the background. An agent has one at a time.
type checksumRun struct {
	copy modelcache.Copy
	done chan struct{}

	// The rest may be read once done is closed.
	manifest *manifest
	damaged  []string
	err      error
}

func (r *checksumRun) isDone() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// checkContent handles the result of a finished checksum run, or starts one if the copy is due. It removes
// the files that fail, so that the next download fetches them even from a source without checksums.
func (a *Agent) checkContent(ctx context.Context, c modelcache.Copy, m *manifest, touched bool) (damage string, err error) {
	if run := a.ended; run != nil && run.copy == c && run.err == nil && run.manifest.Job == m.Job {
		if len(run.damaged) == 0 {
			a.RequestFullCheck() // Another copy may be due, or this one again.
			return "", run.manifest.write(a.disk.manifest(c))
		}
		for _, name := range run.damaged {
			err = errors.Join(err, a.disk.discard(filepath.Join(a.disk.published(c), name)))
		}
		return run.damaged[0] + " does not match its checksum", err
	}
	if a.hasUnread && !m.isUnread() {
		return "", nil // Downloads on other nodes wait for the checksums of KServe's copies, so those go first.
	}
	now := a.Clock.Now()
	if all := now.Sub(time.Unix(m.Checked, 0)).Abs() >= checksumPeriod; a.running == nil && a.ended == nil && (all || touched) {
		run := &checksumRun{copy: c, done: make(chan struct{}), manifest: new(*m)}
		if run.manifest.Files = slices.Clone(m.Files); all {
			run.manifest.Checked = now.Unix()
		}
		a.running = run
		go run.read(ctx, a.disk.published(c), all)
	}
	return "", nil
}

// read checks all files, or those that were touched. It records the checksum of one that has none yet.
func (r *checksumRun) read(ctx context.Context, dir string, all bool) {
	defer close(r.done)
	root, err := os.OpenRoot(dir)
	if r.err = err; err != nil {
		return
	}
	defer root.Close()
	for i := range r.manifest.Files {
		f := &r.manifest.Files[i]
		info, err := root.Lstat(f.Path)
		if r.err = errors.Join(err, ctx.Err()); r.err != nil {
			return
		}
		if !all && f.Changed == changeTime(info) {
			continue
		}
		f.Changed = changeTime(info)
		switch sum, err := checksum(ctx, root, f.Path, info); {
		case errors.Is(err, syscall.EIO) || (err == nil && f.SHA256 != "" && sum != f.SHA256):
			r.damaged = append(r.damaged, f.Path)
		case err == nil:
			f.SHA256 = sum
		case ctx.Err() == nil: // An adopted file may be another user's.
			log.FromContext(ctx).Error(err, "Cannot check a file's content", "copy", r.copy)
		}
	}
	r.err = ctx.Err()
}

// checksum hashes a regular file's content, and only the type and target of anything else. A download may
// have left links or pipes, which must not be opened.
func checksum(ctx context.Context, root *os.Root, name string, info fs.FileInfo) (string, error) {
	hash := sha256.New()
	if !info.Mode().IsRegular() {
		target, _ := root.Readlink(name) // Only a link has one.
		fmt.Fprint(hash, info.Mode().Type(), target)
		return hex.EncodeToString(hash.Sum(nil)), nil
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for ctx.Err() == nil {
		began := time.Now()
		n, err := io.CopyN(hash, file, modelcache.ChecksumRate/10)
		time.Sleep(time.Duration(n)*time.Second/modelcache.ChecksumRate - time.Since(began))
		if errors.Is(err, io.EOF) {
			return hex.EncodeToString(hash.Sum(nil)), nil
		} else if err != nil {
			return "", err
		}
	}
	return "", ctx.Err()
}
