package storage

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/storage/archive"
	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/glob"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// maxBytes refuses an absurd size early, before memory is allocated for its parts.
const maxBytes = 64 << 40

// plan is the part of a listing that will be downloaded, with safe paths.
type plan struct {
	objects  []transfer.Object
	links    tree.Links
	revision string
	bytes    int64
	maxFiles int
	again    func() (source.Listing, error)
	// format is set if the only object is to be unpacked.
	format archive.Format
	// layers are the paths of the objects that are unpacked over each other, in order.
	layers []string
	image  bool
}

func newPlan(listing source.Listing, filter glob.Filter) (p plan, err error) {
	if listing.Single {
		filter = glob.Filter{}
	}
	if p.objects, err = validateObjects(listing.Objects); err != nil {
		return plan{}, err
	}
	listed := len(p.objects)
	if listed == 0 {
		return plan{}, fault.New(fault.NotFound, "no such key, and no files in a folder of that name")
	}
	p.layers, p.image = wantedLayers(listing.Layers, filter), listing.Image
	p.objects = slices.DeleteFunc(p.objects, func(o transfer.Object) bool {
		if len(listing.Layers) > 0 && path.Dir(o.Path) == source.LayerDir {
			return !slices.Contains(p.layers, o.Path)
		}
		if top, _, _ := strings.Cut(o.Path, "/"); listing.MatchTopLevel {
			return !filter.Keep(top)
		}
		return !filter.Keep(o.Path)
	})
	if len(p.objects) == 0 {
		return plan{}, filteredOut(listed)
	}
	if p.links, err = validateLinks(listing.Links, filter); err != nil {
		return plan{}, err
	}
	if p.bytes, err = totalSize(p.objects); err != nil {
		return plan{}, err
	}
	p.maxFiles, p.revision, p.again = listing.MaxFiles, listing.Revision, listing.Again
	if p.revision == "" && !listing.Single {
		p.revision = revisionOf(p.objects)
	}
	if len(p.objects) == 1 && !listing.Repository && len(p.layers) == 0 {
		p.format = cmp.Or(listing.Format, packing(p.objects[0].Path))
	}
	return p, nil
}

// pin fails unless the plan is of the wanted revision, if there is one.
func (p *plan) pin(wanted string) error {
	if wanted == "" || wanted == p.revision {
		return nil
	}
	// Caches store revisions, and older ones lack the versions of objects whose size is unknown.
	objects := slices.Clone(p.objects)
	for i := range objects {
		if objects[i].Size == transfer.UnknownSize {
			objects[i].Version = ""
		}
	}
	if revisionOf(objects) != wanted {
		return moved(wanted, p.revision)
	}
	p.revision = wanted
	return nil
}

// versions returns, by path, the versions that a later download needs in order to keep a file.
func (p *plan) versions() map[string]string {
	versions := map[string]string{}
	for _, o := range p.objects {
		if o.Sum.Trust == checksum.Declared {
			versions[o.Path] = o.Version
		}
	}
	return versions
}

func filteredOut(listed int) error {
	return fault.New(fault.NotFound, "STORAGE_ALLOW_PATTERNS and STORAGE_IGNORE_PATTERNS leave none of its %d files", listed)
}

// packing returns the format in which to unpack a download. A plain .gz stays packed, unless a web source
// says otherwise.
func packing(name string) archive.Format {
	if format := archive.FormatOf(name); format != archive.Gzip {
		return format
	}
	return ""
}

// validateObjects cleans and sorts paths, and checks that all can exist in one file system. An object
// store allows both "a" and "a/b", for example.
func validateObjects(objects []transfer.Object) ([]transfer.Object, error) {
	folders := map[string]bool{".": true}
	for i := range objects {
		name, err := tree.CleanName(objects[i].Path)
		if err != nil {
			return nil, err
		}
		objects[i].Path = name
		for dir := path.Dir(name); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	// Skip an empty object that only marks a folder, and the record of an earlier download that was uploaded
	// with its folder.
	objects = slices.DeleteFunc(objects, func(o transfer.Object) bool {
		return (o.Size == 0 && folders[o.Path]) || path.Base(o.Path) == tree.RecordName
	})
	slices.SortFunc(objects, func(a, b transfer.Object) int { return strings.Compare(a.Path, b.Path) })
	for i, o := range objects {
		if folders[o.Path] {
			return nil, fault.New(fault.Unsafe, "%q is both a file and a folder", o.Path)
		}
		if i > 0 && objects[i-1].Path == o.Path {
			return nil, fault.New(fault.Unsafe, "two objects would both be stored as %q", o.Path)
		}
	}
	return objects, nil
}

func validateLinks(links tree.Links, filter glob.Filter) (tree.Links, error) {
	kept := tree.Links{}
	for name, target := range links {
		name, err := tree.CleanName(name)
		if err != nil {
			return nil, err
		}
		if filter.Keep(name) {
			kept[name] = target
		}
	}
	return kept, nil
}

func totalSize(objects []transfer.Object) (total int64, err error) {
	unknown := false
	for _, o := range objects {
		if o.Size < transfer.UnknownSize || o.Size > maxBytes-total {
			return 0, fault.New(fault.Unsafe, "the source gives its size as more than %s", tree.Size(maxBytes))
		}
		total += max(o.Size, 0)
		unknown = unknown || o.Size == transfer.UnknownSize
	}
	if unknown {
		return transfer.UnknownSize, nil
	}
	return total, nil
}

func revisionOf(objects []transfer.Object) string {
	h := sha256.New()
	for _, o := range objects {
		_, _ = fmt.Fprintf(h, "%q %q %d\n", o.Path, o.Version, o.Size)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16])
}
