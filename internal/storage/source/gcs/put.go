package gcs

import (
	"context"
	"net/http"
	"net/url"

	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
)

const readWriteScope = "https://www.googleapis.com/auth/devstorage.read_write"

// NewPut returns a writer of objects to bucket. Tokens are renewed for as long as ctx lasts.
func NewPut(ctx context.Context, cfg *source.Config, bucket string) (source.Put, error) {
	c, err := newClient(ctx, cfg, "upload/storage/v1/b/"+bucket+"/o", readWriteScope)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, key string, data []byte) error {
		u := *c.objects
		u.RawQuery = url.Values{"uploadType": {"media"}, "name": {key}}.Encode()
		req := remote.NewRequest(ctx, http.MethodPost, &u, http.Header{"Content-Type": {"application/octet-stream"}})
		return remote.Discard(c.send(remote.WithBody(req, data))) //nolint:bodyclose // Discard closes it.
	}, nil
}
