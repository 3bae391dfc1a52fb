// Package gcs reads from Google Cloud Storage through its JSON API.
//
// Google's OAuth library finds credentials. Its storage client is not used,
// because it would link gRPC, xDS and OpenTelemetry for three GET requests.
package gcs

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

const (
	defaultEndpoint = "https://storage.googleapis.com"
	objectFields    = "name,size,generation,crc32c,contentEncoding"
)

type client struct {
	http  *http.Client
	retry remote.Retry
	// objects is the URL of the bucket's collection of objects.
	objects *url.URL
	// tokens is nil for anonymous access.
	tokens oauth2.TokenSource
}

// metadata is the API's Object resource.
type metadata struct {
	Name            string `json:"name"`
	Size            int64  `json:"size,string"`
	Generation      string `json:"generation"`
	CRC32C          string `json:"crc32c"`
	ContentEncoding string `json:"contentEncoding"`
}

func newClient(ctx context.Context, cfg *source.Config, objects, scope string) (*client, error) {
	endpoint, err := remote.ParseEndpoint("STORAGE_EMULATOR_HOST", cmp.Or(cfg.Env.Get("STORAGE_EMULATOR_HOST"), defaultEndpoint), "http")
	if err != nil {
		return nil, err
	}
	c := &client{http: cfg.NewClient(), retry: cfg.Retry, objects: remote.Join(endpoint, objects)}
	c.tokens, err = findTokens(ctx, cfg.Env, c.http, scope)
	return c, err
}

// List returns the objects in the folder key, or else the object of that name.
func List(ctx context.Context, cfg *source.Config, bucket, key string) (source.Listing, error) {
	c, err := newClient(ctx, cfg, "storage/v1/b/"+bucket+"/o", readOnlyScope)
	if err != nil {
		return source.Listing{}, err
	}
	prefix := source.FolderPrefix(key)
	listing, listErr := source.Folder(func() (source.Listing, error) { return c.list(ctx, prefix) })
	if len(listing.Objects) > 0 || prefix == key || (listErr != nil && remote.Status(listErr) == 0) {
		return listing, listErr
	}
	// One may be allowed to read an object but not to list.
	var m metadata
	err = c.retry.Do(ctx, func() error { return c.getJSON(ctx, key, url.Values{"fields": {objectFields}}, &m) })
	if err == nil {
		return source.Single(c.object(m)), nil
	}
	if fault.KindOf(err) == fault.NotFound {
		return source.Listing{}, listErr
	}
	return source.Listing{}, cmp.Or(listErr, err)
}

func (c *client) list(ctx context.Context, prefix string) (listing source.Listing, err error) {
	err = source.Pages(ctx, c.retry, func(token string) (string, error) {
		query := url.Values{"prefix": {prefix}, "fields": {"nextPageToken,items(" + objectFields + ")"}}
		if token != "" {
			query.Set("pageToken", token)
		}
		var page struct {
			Items         []metadata `json:"items"`
			NextPageToken string     `json:"nextPageToken"`
		}
		if err := c.getJSON(ctx, "", query, &page); err != nil {
			return "", err
		}
		for _, m := range page.Items {
			if err := listing.AddUnder(prefix, c.object(m)); err != nil {
				return "", err
			}
		}
		return page.NextPageToken, nil
	})
	return listing, err
}

func (c *client) object(m metadata) transfer.Object {
	open := func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
		header := r.Header()
		header.Set("Accept-Encoding", "gzip")                                                               // the stored bytes, never transcoded
		resp, err := c.get(ctx, m.Name, url.Values{"alt": {"media"}, "generation": {m.Generation}}, header) //nolint:bodyclose // The engine closes it.
		if err != nil {
			return nil, replaced(err)
		}
		return transfer.HTTPBody(resp, r, m.Size)
	}
	if m.ContentEncoding == "gzip" {
		// The size and the CRC32C describe the compressed form. gzip has a CRC of its own.
		return transfer.Object{Path: m.Name, Size: transfer.UnknownSize, Version: m.Generation, Open: func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
			body, err := open(ctx, r)
			if err != nil {
				return nil, err
			}
			return gunzip(body)
		}}
	}
	// A listing has no checksum for an object under a customer-managed key.
	findSum := func(ctx context.Context) (checksum.Sum, error) {
		var own metadata
		err := c.getJSON(ctx, m.Name, url.Values{"fields": {objectFields}, "generation": {m.Generation}}, &own)
		return checksum.FromBase64(checksum.CRC32C, own.CRC32C), replaced(err)
	}
	return transfer.Object{
		Path: m.Name, Size: m.Size, Version: m.Generation, Sum: checksum.FromBase64(checksum.CRC32C, m.CRC32C), FindSum: findSum, Open: open,
	}
}

// replaced explains the failure of a request for one generation of an object.
func replaced(err error) error {
	if fault.KindOf(err) == fault.NotFound {
		return fault.New(fault.Changed, "the object was replaced or deleted during the download")
	}
	return err
}

func gunzip(body *transfer.Body) (*transfer.Body, error) {
	plain, err := gzip.NewReader(body)
	if err != nil {
		body.Close()
		return nil, remote.NetworkError(err)
	}
	return &transfer.Body{Whole: true, ReadCloser: struct {
		io.Reader
		io.Closer
	}{plain, body}}, nil
}

func (c *client) getJSON(ctx context.Context, name string, query url.Values, into any) error {
	resp, err := c.get(ctx, name, query, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return remote.DecodeJSON(resp, into)
}

// get requests the named object, or the collection if name is empty.
func (c *client) get(ctx context.Context, name string, query url.Values, header http.Header) (*http.Response, error) {
	u := *c.objects
	if name != "" {
		// The name is one path segment, slashes and all.
		u.Path, u.RawPath = u.Path+"/"+name, u.EscapedPath()+"/"+url.PathEscape(name)
	}
	u.RawQuery = query.Encode()
	return c.send(remote.NewRequest(ctx, http.MethodGet, &u, header))
}

func (c *client) send(req *http.Request) (*http.Response, error) {
	if c.tokens != nil {
		token, err := c.tokens.Token()
		if err != nil {
			return nil, tokenError(err)
		}
		token.SetAuthHeader(req)
	}
	return remote.Do(c.http, req, c.explain)
}

func (c *client) explain(r *remote.Refusal) {
	var doc struct{ Error struct{ Message string } }
	_ = json.Unmarshal(r.Body, &doc) // A media request's errors are plain text.
	r.Detail = doc.Error.Message
	if r.Kind == fault.Denied && c.tokens == nil {
		r.Reason = "access denied, and no Google credentials were found"
	}
}
