package agent

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const (
	// maxWatches leaves the node's other programs their share of inotify.
	maxWatches = 2048
	// settleTime delays the pass after a change, so that a command such as rm -r can finish first.
	settleTime = 100 * time.Millisecond
)

// A watcher gets changes to the copies from inotify. The periodic check finds any that it misses.
type watcher struct{ inner *fsnotify.Watcher }

func newWatcher(ctx context.Context) watcher {
	inner, err := fsnotify.NewWatcher()
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot watch the disk, so damage is found only by the periodic check")
	}
	return watcher{inner}
}

// add watches a folder and those in it.
func (w watcher) add(dir string) {
	if w.inner == nil {
		return
	}
	left := maxWatches - len(w.inner.WatchList())
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if left <= 0 {
			return fs.SkipAll
		}
		if err != nil || !entry.IsDir() {
			return err
		}
		left--
		return w.inner.Add(name)
	})
}

// source calls onChange and asks for a pass after each change.
func (w watcher) source(request reconcile.Request, onChange func()) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		if w.inner == nil {
			return nil
		}
		go func() {
			defer w.inner.Close()
			for {
				select {
				case <-ctx.Done():
					return
				case <-w.inner.Events:
				case <-w.inner.Errors: // Events were lost.
				}
				onChange()
				queue.AddAfter(request, settleTime)
			}
		}()
		return nil
	})
}
