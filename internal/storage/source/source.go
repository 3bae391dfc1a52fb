// Package source is what the stores have in common. Each subpackage turns an
// address in one store into a Listing, and leaves the transfer to the engine.
package source

import (
	"context"
	"net/http"
	"path"
	"strings"

	"github.com/berth-serving/berth/internal/storage/archive"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// Config is what a source gets to work with during one download.
type Config struct {
	Env   env.Vars
	Retry remote.Retry
	// HTTP may be adjusted before NewClient is called.
	HTTP remote.Options
	// Scratch is a folder that the source may create. It goes when the download ends.
	Scratch string
	// Revision, if not empty, is the version to list, for a store that can list an earlier one.
	Revision string
	// Changes is how often this download has started over because the source changed.
	Changes int
	// Notice tells the user something in a phrase.
	Notice func(string)

	cleanups []func()
}

// NewClient returns a client whose connections last as long as the download.
func (c *Config) NewClient() *http.Client {
	client := remote.NewClient(c.HTTP)
	c.Defer(client.CloseIdleConnections)
	return client
}

// Defer has Close call cleanup.
func (c *Config) Defer(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

// Close releases what the source holds. Its objects can no longer be opened.
func (c *Config) Close() {
	for _, cleanup := range c.cleanups {
		cleanup()
	}
}

// Listing is the content of a source at one moment. Its paths are as the store
// gave them, and not yet safe to use.
type Listing struct {
	Objects []transfer.Object
	Links   tree.Links
	// Revision is the commit, or the version of a single object. It is empty for
	// a folder in a store that versions each object by itself.
	Revision string
	// Single is set if the address names one file, perhaps in several parts, to which patterns do not apply.
	Single bool
	// Repository is set if the files are a commit, whose archives stay packed.
	Repository bool
	// Format, if not empty, is how a single file is packed whatever its name.
	Format archive.Format
	// Layers are those of the objects that are tar files, to be unpacked over each other in this order.
	// Image is set if they are a container image's, of which only /models counts.
	Layers []Layer
	Image  bool
	// MatchTopLevel makes patterns match only the first element of each path.
	MatchTopLevel bool
	// MaxFiles, if not zero, is how many files the store wants read at once.
	MaxFiles int
	// Again, if not nil, lists the source once more. It is for a folder that has no revision.
	Again func() (Listing, error)
}

// LayerDir holds the objects that are layers.
const LayerDir = ".berth-layers"

// A Layer is an object to unpack. File is the only file in it, if that is known.
type Layer struct{ Path, File string }

// Folder lists a folder in a store that versions each object by itself.
func Folder(list func() (Listing, error)) (Listing, error) {
	listing, err := list()
	listing.Again = list
	return listing, err
}

// Single returns the listing of an address that names one object.
func Single(object transfer.Object) Listing {
	object.Path = path.Base(object.Path)
	return Listing{Objects: []transfer.Object{object}, Revision: strings.Trim(object.Version, `"`), Single: true}
}

// Add appends an object, unless there are too many.
func (l *Listing) Add(object transfer.Object) error {
	if len(l.Objects) >= tree.MaxFiles {
		return fault.New(fault.Unsafe, "it has more than %d files; name the model's own folder", tree.MaxFiles)
	}
	l.Objects = append(l.Objects, object)
	return nil
}

// AddUnder adds an object whose Path is a key that starts with prefix. It skips
// the markers that consoles make for folders.
func (l *Listing) AddUnder(prefix string, object transfer.Object) error {
	rest, ok := strings.CutPrefix(object.Path, prefix)
	if !ok || rest == "" || strings.HasSuffix(rest, "/") || (object.Size == 0 && strings.HasSuffix(rest, "_$folder$")) {
		return nil
	}
	object.Path = strings.TrimLeft(rest, "/")
	return l.Add(object)
}

// FolderPrefix returns what the keys in the folder key start with.
func FolderPrefix(key string) string {
	if key = strings.TrimRight(key, "/"); key == "" {
		return ""
	}
	return key + "/"
}

// ObjectOrFolder lists the object named key if there is one, and else the
// folder. Asking for the object first serves those who may read but not list.
func ObjectOrFolder(key string, stat func() (transfer.Object, error), list func(prefix string) (Listing, error)) (Listing, error) {
	folder := func() (Listing, error) { return list(FolderPrefix(key)) }
	if key == "" || strings.HasSuffix(key, "/") {
		return Folder(folder)
	}
	object, statErr := stat()
	if statErr == nil && object.Size != 0 {
		return Single(object), nil
	}
	// The answer to a HEAD has no body. If it was refused, the listing says why.
	if statErr != nil && (remote.Status(statErr) == 0 || fault.KindOf(statErr) == fault.Unavailable) {
		return Listing{}, statErr
	}
	listing, err := Folder(folder)
	switch {
	case len(listing.Objects) > 0:
		return listing, err
	case statErr == nil && (err == nil || fault.KindOf(err) == fault.Denied):
		return Single(object), nil // An empty file, and not the marker of a folder.
	case err == nil && fault.KindOf(statErr) != fault.NotFound:
		return Listing{}, statErr
	default:
		return Listing{}, err
	}
}

// Walk calls list for root and for every directory that a call returns.
func Walk(root string, list func(dir string) (subdirs []string, err error)) error {
	for queue, walked := []string{root}, 0; len(queue) > 0; queue, walked = queue[1:], walked+1 {
		if _, err := tree.CleanName(queue[0]); err != nil {
			return err
		}
		if walked+len(queue) > tree.MaxFiles {
			return fault.New(fault.Unsafe, "it has more than %d folders; name the model's own folder", tree.MaxFiles)
		}
		subdirs, err := list(queue[0])
		if err != nil {
			return err
		}
		queue = append(queue, subdirs...)
	}
	return nil
}

// Pages calls page, with retries, for each page of a listing. The first token
// is empty, and so is the one that the last page returns.
func Pages(ctx context.Context, retry remote.Retry, page func(token string) (next string, err error)) error {
	seen := map[string]bool{}
	for token := ""; !seen[token]; {
		seen[token] = true
		var next string
		err := retry.Do(ctx, func() (err error) {
			next, err = page(token)
			return err
		})
		if err != nil || next == "" {
			return err
		}
		token = next
	}
	return fault.New(fault.Unknown, "the server's listing goes round in a circle")
}
