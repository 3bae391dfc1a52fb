package manager

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// A deferredManager collects the runnables that are added to it. A running manager would start each at once.
type deferredManager struct {
	manager.Manager
	held []manager.Runnable
}

func (h *deferredManager) Add(r manager.Runnable) error {
	h.held = append(h.held, r)
	return nil
}

// SetupWhileRunning calls setup on a manager that has started. What setup adds starts only when
// it has returned, so that a controller has all its watches and optional kinds first.
func (m *Manager) SetupWhileRunning(ctx context.Context, setup func(context.Context, *Manager) error) error {
	h, deferred := &deferredManager{Manager: m.Manager}, *m
	deferred.Manager = h
	err := setup(ctx, &deferred)
	for _, r := range h.held {
		if err == nil {
			err = m.Add(r)
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the manager is stopping
	}
	return err
}
