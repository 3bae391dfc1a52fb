// Package puller keeps the models in a server the same as those in a ConfigMap.
package puller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
)

const (
	workers    = 8
	maxBackoff = time.Minute
)

// Config says where the models are listed, and where they go.
type Config struct {
	ConfigDir, ModelDir string
	// List is the name of the file in ConfigDir. Empty, it is sidecarapi.ModelsFile.
	List     string
	Download Download
	// Backoff is the wait after a model's first failure. It doubles each time, up to a minute.
	Backoff time.Duration
}

// A Download puts a model into a folder, and returns the version of its source, if that has one.
type Download func(ctx context.Context, want sidecarapi.Spec, dir string) (version string, _ error)

// ErrServerDown is a Store's error while the model server is not listening, which is no model's fault.
var ErrServerDown = errors.New("the model server is not listening")

// A Store puts models on disk and into one kind of server. Calls for one name do not overlap.
type Store interface {
	// Names lists the models that an earlier run has left.
	Names() ([]string, error)
	// Accepts reports whether a model can have a name.
	Accepts(name string) bool
	// Install does what is still to do. With an error, it returns the phase that failed.
	Install(ctx context.Context, name string, want sidecarapi.Spec) (sidecarapi.Phase, error)
	// Version returns that of the source of an installed model, if the store keeps one.
	Version(name string) string
	Remove(ctx context.Context, name string) error
	// Has reports whether the server says that it has the model.
	Has(ctx context.Context, name string) (bool, error)
}

// A Puller works on each model in order, and on several models at once.
type Puller struct {
	cfg     Config
	store   Store
	log     *zap.Logger
	watcher *fsnotify.Watcher
	queue   workqueue.TypedRateLimitingInterface[string]
	verify  chan struct{}

	mu     sync.Mutex
	models map[string]*model
	// starting holds the models of the first list that have not been tried yet.
	starting map[string]bool
}

// A model is one that is in the list, or has left it and is not yet removed. The Puller's lock guards it.
type model struct {
	// want is nil for a model to remove.
	want     *sidecarapi.Spec
	progress sidecarapi.Progress
	// interrupt, if not nil, cancels the work in progress when the model's spec changes.
	interrupt context.CancelFunc
	// visible is set if the server has confirmed that it has the model. Not every server can be asked.
	visible bool
}

// New is NewFor a server at that host and port, which speaks the Open Inference Protocol.
func New(cfg Config, address string, transport http.RoundTripper, metrics prometheus.Registerer, log *zap.Logger) (*Puller, error) {
	return NewFor(cfg, repository{disk(cfg.ModelDir), Server{Address: address, Transport: transport}, cfg.Download, log}, metrics, log)
}

// NewFor reads the list of models. Run acts on it.
func NewFor(cfg Config, store Store, metrics prometheus.Registerer, log *zap.Logger) (_ *Puller, err error) {
	p := &Puller{cfg: cfg, store: store, log: log, verify: make(chan struct{}, 1), models: map[string]*model{}, starting: map[string]bool{}}
	left, err := store.Names()
	if err != nil {
		return nil, fmt.Errorf("--model-dir: %w", err)
	}
	if p.watcher, err = fsnotify.NewWatcher(); err != nil {
		return nil, fmt.Errorf("watching --config-dir: %w; the node may need a higher fs.inotify.max_user_instances", err)
	}
	// The kubelet swaps a link in the folder, so a watch on the file would see nothing.
	if err := p.watcher.Add(cfg.ConfigDir); err != nil {
		return nil, errors.Join(fmt.Errorf("--config-dir: %w", err), p.watcher.Close())
	}
	p.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](cfg.Backoff, maxBackoff))
	for _, name := range left {
		p.models[name] = &model{want: &sidecarapi.Spec{}} // No list has this spec, so reading the first list queues the model.
	}
	p.reread()
	for name, m := range p.models {
		if m.want != nil && m.progress.Phase != "" {
			p.starting[name] = true
		}
	}
	p.register(promauto.With(metrics))
	return p, nil
}

func (p *Puller) register(metrics promauto.Factory) {
	for _, phase := range []sidecarapi.Phase{sidecarapi.Loading, sidecarapi.Loaded, sidecarapi.DownloadFailed, sidecarapi.LoadFailed} {
		opts := prometheus.GaugeOpts{Name: "berth_puller_models", Help: "Models, by phase.", ConstLabels: prometheus.Labels{"phase": string(phase)}}
		metrics.NewGaugeFunc(opts, func() (count float64) {
			for _, progress := range p.Report() {
				if progress.Phase == phase {
					count++
				}
			}
			return count
		})
	}
}

// Run works until ctx ends.
func (p *Puller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer p.queue.ShutDown()
	defer p.watcher.Close()
	for range workers {
		running.Go(func() {
			for name, closed := p.queue.Get(); !closed && ctx.Err() == nil; name, closed = p.queue.Get() {
				p.work(ctx, name)
				p.queue.Done(name)
			}
		})
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.watcher.Events:
			p.reread()
		case <-p.watcher.Errors: // Events may have been lost.
			p.reread()
		case <-p.verify:
			p.reloadIfForgotten(ctx)
		}
	}
}

// reread queues the models that have changed. A list that cannot be read changes nothing.
func (p *Puller) reread() {
	var listed []sidecarapi.Model
	data, err := os.ReadFile(filepath.Join(p.cfg.ConfigDir, cmp.Or(p.cfg.List, sidecarapi.ModelsFile)))
	if err == nil {
		err = json.Unmarshal(usertext.Decode(data), &listed)
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			p.log.Error("Cannot read the list of models", zap.Error(err))
		}
		return
	}
	wanted := make(map[string]*sidecarapi.Spec, len(listed))
	for _, m := range listed {
		if p.store.Accepts(m.Name) {
			wanted[m.Name] = &m.Spec
		} else {
			p.log.Error("Skipping a model whose name is not that of a folder", zap.String("model", m.Name))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range wanted {
		if p.models[name] == nil {
			p.models[name] = &model{}
		}
	}
	for name, m := range p.models {
		p.setWant(name, m, wanted[name])
	}
}

func (p *Puller) setWant(name string, m *model, want *sidecarapi.Spec) {
	if m.want == want || (m.want != nil && want != nil && *m.want == *want) {
		return
	}
	if m.interrupt != nil {
		m.interrupt()
	}
	*m = model{want: want}
	if want != nil {
		m.progress = sidecarapi.Progress{Digest: want.Digest(), Phase: sidecarapi.Loading}
	}
	p.queue.Forget(name)
	p.queue.Add(name)
}

// Report returns the progress of each model that is wanted.
func (p *Puller) Report() sidecarapi.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	report := make(sidecarapi.Report, len(p.models))
	for name, m := range p.models {
		if m.progress.Phase != "" {
			report[name] = m.progress
		}
	}
	return report
}

// Started reports whether each model of the first list has loaded or failed once. Until then the
// pod should get no requests; one broken model must not keep them away for ever.
func (p *Puller) Started() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.starting) == 0
}

// Verify starts a check of whether the server still has its models. It does not wait for the result.
func (p *Puller) Verify() {
	select {
	case p.verify <- struct{}{}:
	default:
	}
}

// Requeue has models installed again.
func (p *Puller) Requeue(names ...string) {
	for _, name := range names {
		p.queue.Add(name)
	}
}

// reloadIfForgotten samples one model, since a server that restarted has lost all of them.
func (p *Puller) reloadIfForgotten(ctx context.Context) {
	sample := p.anyVisible()
	if sample == "" {
		return
	}
	if ready, err := p.store.Has(ctx, sample); ready || err != nil {
		return
	}
	p.log.Warn("The server has lost a model, so all are checked", zap.String("model", sample))
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, m := range p.models {
		if m.visible {
			m.visible = false
			p.queue.Add(name)
		}
	}
}

func (p *Puller) anyVisible() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, m := range p.models {
		if m.visible {
			return name
		}
	}
	return ""
}
