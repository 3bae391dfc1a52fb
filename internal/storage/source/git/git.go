// Package git reads the default branch of a git repository over HTTP, with the
// files that it keeps in Git LFS.
package git

import (
	"context"
	"errors"
	"io"
	"net/url"
	"sync"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	// maxPointer is the size limit of an LFS pointer, and ours for a link's target.
	maxPointer = 1024
	cacheSize  = 8 * cache.MiByte
)

// repository is a shallow clone in the scratch folder.
type repository struct {
	lfs *lfsServer
	// mu is held while a blob is open: the store is not safe for concurrent use.
	mu    sync.Mutex
	store *filesystem.Storage
}

// List fetches the pinned commit of the repository at u, or else its latest, and returns its files.
func List(ctx context.Context, cfg *source.Config, u *url.URL) (source.Listing, error) {
	server := newServer(cfg, u)
	r := &repository{
		lfs: &lfsServer{server: server},
		store: filesystem.NewStorageWithOptions(osfs.New(cfg.Scratch), cache.NewObjectLRU(cacheSize),
			filesystem.Options{LargeObjectThreshold: int64(cache.MiByte), KeepDescriptors: true}),
	}
	cfg.Defer(func() { r.store.Close() })
	var head plumbing.Hash
	if err := cfg.Retry.Do(ctx, func() (err error) {
		head, err = server.fetchCommit(ctx, r.store, cfg.Revision)
		return server.explain(err)
	}); err != nil {
		return source.Listing{}, err
	}
	commit, err := object.GetCommit(r.store, head)
	if err != nil {
		return source.Listing{}, err
	}
	r.lfs.endpoint, r.lfs.unusable = lfsEndpoint(commit, server.url)
	if _, err := commit.File(".gitmodules"); err == nil {
		cfg.Notice("the repository's submodules are not fetched; give each as a source of its own")
	}
	files, err := commit.Files()
	if err != nil {
		return source.Listing{}, err
	}
	listing := source.Listing{Revision: head.String(), Repository: true, Links: tree.Links{}}
	err = files.ForEach(func(f *object.File) error { return r.add(&listing, f) })
	return listing, err
}

func (r *repository) add(listing *source.Listing, f *object.File) (err error) {
	var content string
	if f.Size < maxPointer {
		if content, err = f.Contents(); err != nil {
			return err
		}
	}
	if f.Mode == filemode.Symlink {
		if len(listing.Links) >= tree.MaxFiles {
			return fault.New(fault.Unsafe, "it has more than %d links", tree.MaxFiles)
		}
		listing.Links[f.Name] = content
		return nil
	}
	o := transfer.Object{Size: f.Size, Sum: checksum.FromBytes(checksum.GitBlob, f.Hash[:]), Open: r.opener(f.Hash)}
	if p, ok := parsePointer(content); ok {
		o = r.lfs.object(p)
	}
	o.Path, o.Executable = f.Name, f.Mode == filemode.Executable
	return listing.Add(o)
}

func (r *repository) opener(hash plumbing.Hash) func(context.Context, transfer.Range) (*transfer.Body, error) {
	return func(context.Context, transfer.Range) (*transfer.Body, error) {
		r.mu.Lock()
		blob, err := object.GetBlob(r.store, hash)
		var content io.ReadCloser
		if err == nil {
			content, err = blob.Reader()
		}
		if err != nil {
			r.mu.Unlock()
			return nil, errors.Join(errors.New("the clone is damaged"), err)
		}
		return &transfer.Body{ReadCloser: unlocking{content, &r.mu}, Whole: true}, nil
	}
}

// unlocking releases a lock when it is closed.
type unlocking struct {
	io.ReadCloser
	mu *sync.Mutex
}

func (u unlocking) Close() error {
	defer u.mu.Unlock()
	return u.ReadCloser.Close()
}
