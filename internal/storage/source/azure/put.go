package azure

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
)

// NewPut returns a writer of blobs to a container of the storage account at host.
func NewPut(cfg *source.Config, container, host string) (source.Put, error) {
	account, _, _ := strings.Cut(host, ".")
	host = strings.Replace(host, ".dfs.", ".blob.", 1) // A Data Lake account serves both.
	if name := cfg.Env.Get("AZURE_ACCOUNT_NAME"); name != "" && name != account {
		account, host = name, name+".blob.core.windows.net"
	}
	endpoint, err := remote.ParseEndpoint("AZURE_SERVICE_URL", cmp.Or(cfg.Env.Get("AZURE_SERVICE_URL"), host), "https")
	if err != nil {
		return nil, err
	}
	c := &client{
		http: cfg.NewClient(), account: account, container: container, writes: true,
		root: remote.Join(endpoint, container), query: url.Values{},
	}
	if c.authorize, err = c.findAuthorizer(cfg.Env); err != nil {
		return nil, err
	}
	return func(ctx context.Context, key string, data []byte) error {
		return remote.Discard(c.send(ctx, http.MethodPut, key, nil, http.Header{"X-Ms-Blob-Type": {"BlockBlob"}}, data)) //nolint:bodyclose // Discard closes it.
	}, nil
}
