// Package huggingface reads a model repository from the Hugging Face Hub.
package huggingface

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

const defaultEndpoint = "https://huggingface.co"

var (
	commitID = regexp.MustCompile(`^[0-9a-f]{40,64}$`)
	nextLink = regexp.MustCompile(`<([^>]*)>[^,<]*;\s*rel="?next\b`)
)

type client struct {
	http     *http.Client
	endpoint *url.URL
	header   http.Header
	repo     string
}

// entry is an item in a repository's tree.
type entry struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	OID  string `json:"oid"`
	LFS  *struct {
		OID string `json:"oid"`
	} `json:"lfs"`
}

// List returns the files at the address, in the commit that its revision names now.
func List(ctx context.Context, cfg *source.Config, at Address) (source.Listing, error) {
	endpoint, err := remote.ParseEndpoint("HF_ENDPOINT", cmp.Or(cfg.Env.Get("HF_ENDPOINT"), defaultEndpoint), "https")
	if err != nil {
		return source.Listing{}, err
	}
	c := &client{http: cfg.NewClient(), endpoint: endpoint, repo: at.repo, header: http.Header{"Accept-Encoding": {"identity"}}}
	token, err := findToken(cfg.Env)
	if err != nil {
		return source.Listing{}, err
	}
	if token != "" {
		c.header.Set("Authorization", "Bearer "+token)
	}
	var found reading
	if err := cfg.Retry.Do(ctx, func() (err error) {
		found, err = c.locate(ctx, at.readings, cfg.Revision)
		return err
	}); err != nil {
		return source.Listing{}, err
	}
	listing := source.Listing{Repository: true, Revision: found.revision}
	err = source.Pages(ctx, cfg.Retry, func(link string) (string, error) { return c.listPage(ctx, link, &listing) })
	if err != nil || found.path == "" {
		return listing, err
	}
	return narrow(listing, found.path)
}

// locate returns the first reading whose revision exists, with the pinned commit or else its own.
func (c *client) locate(ctx context.Context, readings []reading, pinned string) (found reading, err error) {
	found = readings[0]
	if len(readings) > 1 || pinned == "" {
		for _, found = range readings {
			// A revision with a path after it may be refused as absent, or as malformed.
			found.revision, err = c.resolve(ctx, found.revision)
			if status := remote.Status(err); status != http.StatusNotFound && status != http.StatusBadRequest {
				break
			}
		}
	}
	switch {
	case err != nil || pinned == "":
	case commitID.MatchString(pinned): // A mirror may resolve only the names that it has been asked for before.
		found.revision = pinned
	default:
		found.revision, err = c.resolve(ctx, pinned)
	}
	return found, err
}

func findToken(vars env.Vars) (string, error) {
	token, file := vars.Get("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"), vars.Get("HF_TOKEN_PATH")
	if token == "" && file != "" {
		content, err := os.ReadFile(file)
		if err != nil && !os.IsNotExist(err) {
			return "", fault.New(fault.Invalid, "cannot read the file that HF_TOKEN_PATH names: %w", err)
		}
		token = usertext.Trim(string(usertext.Decode(content)))
	}
	if strings.ContainsAny(token, " \t\r\n") {
		return "", fault.New(fault.Invalid, "HF_TOKEN has white space inside; it must be the token alone")
	}
	return token, nil
}

func (c *client) resolve(ctx context.Context, revision string) (string, error) {
	u := remote.Join(c.endpoint, "api/models/"+c.repo+"/revision/")
	u.Path, u.RawPath = u.Path+revision, u.EscapedPath()+url.PathEscape(revision)
	resp, err := remote.Do(c.http, remote.NewRequest(ctx, http.MethodGet, u, c.header), c.explain)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var info struct {
		SHA string `json:"sha"`
	}
	if err := remote.DecodeJSON(resp, &info); err != nil {
		return "", err
	}
	if !commitID.MatchString(info.SHA) {
		return "", fault.New(fault.Invalid, "%s named no commit for the revision; check HF_ENDPOINT", u.Host)
	}
	return info.SHA, nil
}

// listPage adds the page at link, or the first, and returns the link to the next.
func (c *client) listPage(ctx context.Context, link string, listing *source.Listing) (string, error) {
	u := remote.Join(c.endpoint, "api/models/"+c.repo+"/tree/"+listing.Revision)
	next, err := url.Parse(cmp.Or(link, "?recursive=true"))
	if err != nil {
		return "", fault.New(fault.Unknown, "the Hub sent a broken link to the next page")
	}
	u.RawQuery = next.RawQuery // A mirror's links name the Hub itself.
	resp, err := remote.Do(c.http, remote.NewRequest(ctx, http.MethodGet, u, c.header), c.explain)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var entries []entry
	if err := remote.DecodeJSON(resp, &entries); err != nil {
		return "", err
	}
	for _, e := range entries {
		if e.Type != "file" {
			continue
		}
		if err := listing.Add(c.object(listing.Revision, e)); err != nil {
			return "", err
		}
	}
	if m := nextLink.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ",")); m != nil {
		return m[1], nil
	}
	return "", nil
}

func (c *client) object(commit string, e entry) transfer.Object {
	location := &remote.Location{
		Client: c.http, URL: remote.Join(c.endpoint, c.repo+"/resolve/"+commit+"/"+e.Path), Header: c.header, Explain: c.explain,
		Redirects: e.LFS != nil,
	}
	sum := checksum.FromHex(checksum.GitBlob, e.OID)
	if e.LFS != nil { // The git hash is then that of the pointer.
		sum = checksum.FromHex(checksum.SHA256, e.LFS.OID)
	}
	return transfer.Object{
		Path: e.Path, Size: e.Size, Version: cmp.Or(e.OID, commit), Sum: sum,
		Open: func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
			resp, err := location.Get(ctx, r.Header()) //nolint:bodyclose // The engine closes it.
			if err != nil {
				return nil, err
			}
			return transfer.HTTPBody(resp, r, e.Size)
		},
	}
}

func (c *client) explain(r *remote.Refusal) {
	advice := "set HF_TOKEN"
	if c.header.Get("Authorization") != "" {
		advice = "check HF_TOKEN"
	}
	switch code := r.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		r.Kind, r.Reason = fault.Gated, "the repository is gated; accept its terms on the Hub and "+advice+" for that account"
	case code == "RepoNotFound":
		r.Kind, r.Reason = fault.NotFound, "no such repository; if it is private, "+advice
	case code == "RevisionNotFound":
		r.Kind, r.Reason = fault.NotFound, "no such branch, tag or commit"
	case r.Status == http.StatusUnauthorized:
		r.Reason, r.Detail = "access denied; check the repository's name and "+advice, r.Header.Get("X-Error-Message")
	default:
		r.Detail = r.Header.Get("X-Error-Message")
	}
}
