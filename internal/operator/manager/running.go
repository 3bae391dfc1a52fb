package manager

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// A holder keeps what is added to a running manager from starting at once.
type holder struct {
	manager.Manager
	held []manager.Runnable
}

func (h *holder) Add(r manager.Runnable) error {
	h.held = append(h.held, r)
	return nil
}

// SetupWhileRunning calls setup on a manager that has started. What setup adds starts only when
// it has returned, so that a controller has all its watches and optional kinds first.
func (m *Manager) SetupWhileRunning(ctx context.Context, setup func(context.Context, *Manager) error) error {
	h, holding := &holder{Manager: m.Manager}, *m
	holding.Manager = h
	err := setup(ctx, &holding)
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
