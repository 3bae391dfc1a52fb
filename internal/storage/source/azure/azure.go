// Package azure reads from Azure Blob Storage and Azure Files.
//
// The Azure SDK finds tokens and signs. Its container client is not used,
// because it links Apache Arrow.
package azure

import (
	"cmp"
	"context"
	"encoding/xml"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

// apiVersion is the first in which both services can list any name.
const apiVersion = "2021-12-02"

var storageHost = regexp.MustCompile(
	`^([a-z0-9-]+)\.(?:(blob|file)\.core\.(?:windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)|z\d{1,2}\.(blob|file)\.storage\.azure\.net)$`)

// Serves reports whether host is a storage account.
func Serves(host string) bool { return storageHost.MatchString(host) }

// client sends requests to one container or share.
type client struct {
	http               *http.Client
	retry              remote.Retry
	account, container string
	files, writes      bool
	root               *url.URL
	// query is that of the source's URL: a SAS, or a snapshot.
	query     url.Values
	authorize authorizer
}

// List returns what is at u, whose host must be a storage account.
func List(ctx context.Context, cfg *source.Config, u *url.URL) (source.Listing, error) {
	container, key, _ := strings.Cut(strings.TrimLeft(u.Path, "/"), "/")
	if container == "" {
		return source.Listing{}, fault.New(fault.Invalid, "the URL must name a container or a share after the host")
	}
	m := storageHost.FindStringSubmatch(u.Hostname())
	c := &client{
		http: cfg.NewClient(), retry: cfg.Retry,
		account: m[1], container: container, files: cmp.Or(m[2], m[3]) == "file", query: u.Query(),
	}
	endpoint, err := c.endpoint(cfg, u)
	if err != nil {
		return source.Listing{}, err
	}
	c.root = remote.Join(endpoint, container)
	if c.authorize, err = c.findAuthorizer(cfg.Env); err != nil {
		return source.Listing{}, err
	}
	key = strings.TrimLeft(key, "/")
	list := c.listBlobs
	if c.files {
		list = c.listFiles
	}
	return source.ObjectOrFolder(key,
		func() (transfer.Object, error) { return c.stat(ctx, key) },
		func(prefix string) (source.Listing, error) { return list(ctx, prefix) })
}

// endpoint lets AZURE_SERVICE_URL name a private endpoint or an emulator.
func (c *client) endpoint(cfg *source.Config, u *url.URL) (*url.URL, error) {
	if value := cfg.Env.Get("AZURE_SERVICE_URL"); value != "" && cmp.Or(cfg.Env.Get("AZURE_ACCOUNT_NAME"), c.account) == c.account {
		override, err := remote.ParseEndpoint("AZURE_SERVICE_URL", value, "https")
		if err != nil || !Serves(override.Hostname()) {
			return override, err
		}
	}
	return &url.URL{Scheme: "https", Host: strings.TrimSuffix(u.Host, ":80")}, nil // Over HTTP a token would travel in clear.
}

func (c *client) do(ctx context.Context, method, key string, params url.Values, header http.Header) (*http.Response, error) {
	return c.send(ctx, method, key, params, header, nil)
}

func (c *client) send(ctx context.Context, method, key string, params url.Values, header http.Header, body []byte) (*http.Response, error) {
	u := new(*c.root)
	if key != "" {
		u = remote.Join(c.root, key)
	}
	req := remote.WithBody(remote.NewRequest(ctx, method, u, header), body)
	req.Header.Set("X-Ms-Version", apiVersion)
	query := maps.Clone(c.query)
	maps.Copy(query, params)
	if c.authorize != nil {
		if err := c.authorize(ctx, req.Header, query); err != nil {
			return nil, err
		}
	}
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return remote.Do(c.http, req, c.explain)
}

// page gets one page of a listing.
func (c *client) page(ctx context.Context, key string, params url.Values, marker string, into any) error {
	params.Set("comp", "list")
	if marker != "" {
		params.Set("marker", marker)
	}
	resp, err := c.do(ctx, http.MethodGet, key, params, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return remote.DecodeXML(resp, into)
}

func (c *client) stat(ctx context.Context, key string) (object transfer.Object, err error) {
	err = c.retry.Do(ctx, func() error {
		resp, err := c.do(ctx, http.MethodHead, key, nil, nil)
		if err != nil {
			return err
		}
		object = c.object(key, resp.Header.Get("ETag"), resp.Header.Get("Content-MD5"), resp.ContentLength)
		return resp.Body.Close()
	})
	return object, err
}

func (c *client) object(key, etag, md5 string, size int64) transfer.Object {
	etag = strings.Trim(etag, `"`)
	return transfer.Object{
		Path: key, Size: size, Version: etag, Sum: checksum.FromBase64(checksum.MD5, md5).Trusted(checksum.Declared),
		Open: func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
			resp, err := c.do(ctx, http.MethodGet, key, nil, r.Header())
			if err != nil {
				return nil, err
			}
			// Azure Files has no conditional requests.
			if strings.Trim(resp.Header.Get("ETag"), `"`) != etag {
				resp.Body.Close()
				return nil, transfer.ErrChanged
			}
			return transfer.HTTPBody(resp, r, size)
		},
	}
}

// entryName is a name in a listing, which is percent-encoded if XML cannot hold it.
type entryName struct {
	Encoded bool   `xml:"Encoded,attr"`
	Text    string `xml:",chardata"`
}

func (n entryName) String() string {
	if name, err := url.PathUnescape(n.Text); n.Encoded && err == nil {
		return name
	}
	return n.Text
}

func (c *client) explain(r *remote.Refusal) {
	var doc struct{ Code string }
	_ = xml.Unmarshal(r.Body, &doc) // A HEAD has only the header.
	r.Detail = cmp.Or(r.Header.Get("X-Ms-Error-Code"), doc.Code)
	switch r.Detail {
	case "ContainerNotFound", "ShareNotFound":
		r.Reason = "no such container or share"
	case "PublicAccessNotPermitted":
		r.Kind, r.Reason = fault.Denied, "access denied"
	case "BlobArchived":
		r.Reason = "the blob is archived and must be rehydrated first"
	}
	if c.authorize == nil && !c.query.Has("sig") && (r.Kind == fault.Denied || r.Kind == fault.NotFound) {
		r.Reason += ", and no Azure credentials were given"
	}
}
