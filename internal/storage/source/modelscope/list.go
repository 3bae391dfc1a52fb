package modelscope

import (
	"context"
	"net/http"
	"net/url"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
)

// maxEntries is where the server cuts a listing off. It does not say so, and it has no further pages.
const maxEntries = 3000

// answer is the form of every reply from the API.
type answer struct {
	Code    int
	Message string
	Data    struct{ Files []entry }
}

// entry is a file or a folder. Its path starts at the repository's root.
type entry struct {
	Type, Path, Sha256 string
	// Revision is the last commit that changed it.
	Revision string
	Size     int64
}

func (c *client) list(ctx context.Context) (source.Listing, error) {
	listing := source.Listing{Repository: true}
	err := source.Walk("", func(dir string) (subdirs []string, err error) {
		entries, whole, err := c.entriesUnder(ctx, dir)
		for _, e := range entries {
			if e.Type != "tree" {
				if err := listing.Add(c.object(e)); err != nil {
					return nil, err
				}
			} else if !whole && len(e.Path) > len(dir) {
				subdirs = append(subdirs, e.Path)
			}
		}
		return subdirs, err
	})
	if err == nil && len(listing.Objects) == 0 {
		err = fault.New(fault.NotFound, "the model has no files at the revision %.100q; check the revision", c.revision)
	}
	return listing, err
}

// entriesUnder returns the whole tree under dir if one answer can hold it, and else only dir's own entries.
func (c *client) entriesUnder(ctx context.Context, dir string) (entries []entry, whole bool, err error) {
	if entries, err = c.ask(ctx, dir, "True"); len(entries) < maxEntries {
		return entries, true, err
	}
	if entries, err = c.ask(ctx, dir, "False"); len(entries) < maxEntries {
		return entries, false, err
	}
	return nil, false, fault.New(fault.Unsafe,
		"the folder %.200q has %d entries or more, which ModelScope cannot list; give the URL of the model's git repository", "/"+dir, maxEntries)
}

func (c *client) ask(ctx context.Context, dir, recursive string) ([]entry, error) {
	query := url.Values{"Revision": {c.revision}, "Recursive": {recursive}}
	if dir != "" {
		query.Set("Root", dir)
	}
	u := remote.Join(c.repo, "files")
	u.RawQuery = query.Encode()
	var body answer
	err := c.retry.Do(ctx, func() error {
		resp, err := remote.Do(c.http, remote.NewRequest(ctx, http.MethodGet, u, c.header), c.explain)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return remote.DecodeJSON(resp, &body)
	})
	if err != nil {
		return nil, err
	}
	if body.Code != 0 && body.Code != http.StatusOK {
		return nil, fault.New(fault.Unknown, "ModelScope gave no listing (code %d, %.300s); check the model's name, and %s",
			body.Code, body.Message, c.tokenAdvice())
	}
	return body.Data.Files, nil
}
