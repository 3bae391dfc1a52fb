package puller

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
)

// work makes one attempt to load or remove a model, as the list asks.
func (p *Puller) work(ctx context.Context, name string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.mu.Lock()
	m := p.models[name]
	if m == nil {
		p.mu.Unlock()
		return
	}
	want := m.want
	m.interrupt = cancel
	p.mu.Unlock()

	phase, version, visible, err := sidecarapi.Loaded, "", false, error(nil)
	if want == nil {
		err = p.store.Remove(ctx, name)
	} else if phase, err = p.store.Install(ctx, name, *want); err == nil {
		version = p.store.Version(name)
		visible, _ = p.store.Has(ctx, name)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil { // Its spec has changed meanwhile, and it is queued again.
		return
	}
	m.interrupt, m.visible, m.progress.Version = nil, visible, version
	p.record(name, m, phase, err)
}

// record is called with the lock held.
func (p *Puller) record(name string, m *model, phase sidecarapi.Phase, err error) {
	if errors.Is(err, ErrServerDown) {
		// A server that is down is not the model's fault, so do not back off: it should load as soon as the server is up.
		if m.want != nil {
			m.progress.Phase, m.progress.Message = sidecarapi.Loading, ErrServerDown.Error()
		}
		p.queue.AddAfter(name, min(p.cfg.Backoff, time.Second))
		return
	}
	delete(p.starting, name)
	switch {
	case err != nil:
		p.log.Error("Cannot update a model, and will try again", zap.String("model", name), zap.Error(err))
		if m.want != nil {
			m.progress.Phase, m.progress.Message = phase, err.Error()
		}
		p.queue.AddRateLimited(name)
		return
	case m.want == nil:
		p.log.Info("Unloaded", zap.String("model", name))
		delete(p.models, name)
	default:
		p.log.Info("Loaded", zap.String("model", name))
		m.progress.Phase, m.progress.Message = sidecarapi.Loaded, ""
	}
	p.queue.Forget(name)
}
