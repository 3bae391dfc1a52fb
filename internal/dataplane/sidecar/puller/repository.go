package puller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
)

// A repository is a Store for a server with the model repository extension of the Open Inference Protocol.
type repository struct {
	disk     disk
	server   Server
	download Download
	log      *zap.Logger
}

func (r repository) Names() ([]string, error) { return r.disk.models() }
func (repository) Version(string) string      { return "" }
func (repository) Accepts(name string) bool   { return isFolderName(name) }

// Install does only what is still to do, so a restart of the sidecar neither fetches nor loads again.
func (r repository) Install(ctx context.Context, name string, want sidecarapi.Spec) (sidecarapi.Phase, error) {
	switch stored, whole := r.disk.spec(name); {
	case whole && stored == want:
		if ready, err := r.Has(ctx, name); ready || errors.Is(err, ErrServerDown) {
			return sidecarapi.Loaded, err
		}
	default:
		if whole {
			// The load that follows replaces the model, so it may go on even if the unload fails.
			if err := r.Remove(ctx, name); err != nil && !errors.Is(err, ErrServerDown) {
				r.log.Warn("Cannot unload the earlier version of a model", zap.String("model", name), zap.Error(err))
			}
		}
		if err := r.fetch(ctx, name, want); err != nil {
			return sidecarapi.DownloadFailed, err
		}
	}
	if err := r.load(ctx, name); err != nil {
		return sidecarapi.LoadFailed, err
	}
	return sidecarapi.Loaded, nil
}

func (r repository) fetch(ctx context.Context, name string, want sidecarapi.Spec) error {
	if _, err := r.download(ctx, want, r.disk.dir(name)); err != nil {
		return err
	}
	return r.disk.mark(name, want)
}

func (r repository) Remove(ctx context.Context, name string) error {
	if err := r.disk.remove(name); err != nil {
		return err
	}
	return r.unload(ctx, name)
}

func (r repository) load(ctx context.Context, name string) error {
	status, message, err := r.server.Do(ctx, http.MethodPost, "/v2/repository/models/"+url.PathEscape(name)+"/load", "{}", LoadTimeout)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("the model server answered %d to the load: %s", status, Shorten(message))
	}
	return err
}

// unload takes a 4xx to mean that the server does not have the model.
func (r repository) unload(ctx context.Context, name string) error {
	status, message, err := r.server.Do(ctx, http.MethodPost, "/v2/repository/models/"+url.PathEscape(name)+"/unload", "{}", LoadTimeout)
	if err == nil && status >= http.StatusInternalServerError {
		err = fmt.Errorf("the model server answered %d to the unload: %s", status, Shorten(message))
	}
	return err
}

func (r repository) Has(ctx context.Context, name string) (bool, error) {
	status, _, err := r.server.Do(ctx, http.MethodGet, "/v2/models/"+url.PathEscape(name)+"/ready", "", AskTimeout)
	return status == http.StatusOK, err
}
