// Package modelscope reads a model repository from ModelScope.
package modelscope

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

const (
	defaultEndpoint = "https://modelscope.cn"
	defaultRevision = "master"
)

type client struct {
	http  *http.Client
	retry remote.Retry
	// repo is the URL that serves the repository's files.
	repo     *url.URL
	revision string
	header   http.Header
}

// List returns the files that revision, or else the default branch, has now. The API does not reliably
// name a branch's commit, so the repository counts as a folder whose files each have a version.
func List(ctx context.Context, cfg *source.Config, repo, revision string) (source.Listing, error) {
	setting := "MODELSCOPE_ENDPOINT"
	if cfg.Env.Get(setting) == "" {
		setting = "MODELSCOPE_DOMAIN"
	}
	endpoint, err := remote.ParseEndpoint(setting, cmp.Or(cfg.Env.Get(setting), defaultEndpoint), "https")
	if err != nil {
		return source.Listing{}, err
	}
	c := &client{
		http: cfg.NewClient(), retry: cfg.Retry, repo: remote.Join(endpoint, "api/v1/models/"+repo+"/repo"),
		revision: cmp.Or(revision, defaultRevision), header: http.Header{"Accept-Encoding": {"identity"}},
	}
	if err := c.authorize(cfg.Env.Get("MODELSCOPE_API_TOKEN")); err != nil {
		return source.Listing{}, err
	}
	return source.Folder(func() (source.Listing, error) { return c.list(ctx) })
}

// authorize sends the token twice, as the SDK does: older parts of the API read only the cookie.
func (c *client) authorize(token string) error {
	if strings.ContainsAny(token, " \t\r\n;") {
		return fault.New(fault.Invalid, "MODELSCOPE_API_TOKEN has white space or a semicolon inside; it must be the token alone")
	}
	if token != "" {
		c.header.Set("Authorization", "Bearer "+token)
		c.header.Set("Cookie", "m_session_id="+token)
	}
	return nil
}

func (c *client) object(e entry) transfer.Object {
	u := *c.repo
	u.RawQuery = url.Values{"Revision": {c.revision}, "FilePath": {e.Path}}.Encode()
	location := &remote.Location{Client: c.http, URL: &u, Header: c.header, Explain: c.explain}
	return transfer.Object{
		Path: e.Path, Size: e.Size, Version: cmp.Or(e.Sha256, e.Revision), Sum: checksum.FromHex(checksum.SHA256, e.Sha256),
		Open: func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
			resp, err := location.Get(ctx, r.Header()) //nolint:bodyclose // The engine closes it.
			if err != nil {
				return nil, err
			}
			if !r.Whole() && resp.Header.Get("Content-Range") != "" { // ModelScope sends a range with the status 200.
				resp.StatusCode = http.StatusPartialContent
			}
			return transfer.HTTPBody(resp, r, e.Size)
		},
	}
}

func (c *client) tokenAdvice() string {
	if c.header.Get("Authorization") == "" {
		return "set MODELSCOPE_API_TOKEN"
	}
	return "check MODELSCOPE_API_TOKEN"
}

func (c *client) explain(r *remote.Refusal) {
	var body answer
	_ = json.Unmarshal(r.Body, &body) // The status is enough to go on.
	r.Detail = body.Message
	switch r.Kind {
	case fault.NotFound:
		r.Reason = "no such model, revision or file; if the model is private, " + c.tokenAdvice()
	case fault.Denied:
		r.Reason = "access denied; " + c.tokenAdvice() + ", for an account that may read the model"
	}
}
