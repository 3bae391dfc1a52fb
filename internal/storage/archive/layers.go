package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	// imageRoot is the folder of an image that holds its model.
	imageRoot = "/models"
	// An image's layer deletes NAME with a member .wh.NAME, and the contents of a folder with the opaque one.
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// Layers are tar files, of which each changes what the earlier ones have left.
type Layers struct {
	// Names are the files, which are consumed.
	Names []string
	// Image has only /models unpacked, and whiteouts obeyed.
	Image bool
	// Keep selects files and links by their paths in the result.
	Keep func(path string) bool
	// Limits are for all layers together.
	Limits Limits
}

// Unpack extracts the layers into dir.
func (l Layers) Unpack(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	out := newWriter(root, l.Limits)
	for _, name := range l.Names {
		if err := (&layer{Layers: l, out: out, written: map[string]bool{".": true}}).unpack(ctx, name); err != nil {
			return fmt.Errorf("layer %s: %w", filepath.Base(name), explain(ctx, Tar, err))
		}
	}
	return out.links.Create(root)
}

// A layer is one of Layers while it is unpacked.
type layer struct {
	Layers
	out *writer
	// written has the layer's own paths and their folders, which its whiteouts leave alone.
	written map[string]bool
}

func (l *layer) unpack(ctx context.Context, name string) error {
	in, err := openInput(ctx, name, Consume)
	if err != nil {
		return err
	}
	defer in.file.Close()
	return readTar(in.stream(), l.out, l.member)
}

func (l *layer) member(header *tar.Header, content io.Reader) (err error) {
	name, inside := header.Name, true
	if l.Image {
		if deleted, is := whiteout(name); is {
			return cmp.Or(l.out.count(), l.deleteInImage(deleted))
		}
		name, inside = inImageRoot(name)
	}
	if !inside || header.Typeflag == tar.TypeXGlobalHeader {
		return l.skip(content)
	}
	if header.Name, err = tree.CleanName(name); err != nil {
		return err
	}
	if header.Typeflag != tar.TypeDir && !l.Keep(header.Name) {
		return l.skip(content)
	}
	if err := cmp.Or(l.retarget(header), l.makeRoom(header)); err != nil {
		return err
	}
	for name := header.Name; !l.written[name]; name = path.Dir(name) {
		l.written[name] = true
	}
	return tarMember(header, content, l.out)
}

// skip counts a member against the limits, since reading past it takes time too.
func (l *layer) skip(content io.Reader) error {
	_, err := l.out.copy(io.Discard, content)
	return cmp.Or(err, l.out.count())
}

// whiteout returns the path whose earlier contents a member deletes.
func whiteout(name string) (deleted string, is bool) {
	dir, base := path.Split(path.Clean("/" + name))
	if base == opaqueWhiteout {
		return dir, true
	}
	base, is = strings.CutPrefix(base, whiteoutPrefix)
	return dir + base, is
}

// inImageRoot returns the path in the model of a path in the image.
func inImageRoot(name string) (_ string, inside bool) {
	rest, inside := strings.CutPrefix(path.Clean("/"+name)+"/", imageRoot+"/")
	return path.Clean(rest), inside
}

func (l *layer) deleteInImage(name string) error {
	if name == "/" {
		name = imageRoot
	}
	if name, inside := inImageRoot(name); inside {
		return l.deleteEarlier(name)
	}
	return nil
}

// deleteEarlier deletes what earlier layers have put at or under name.
func (l *layer) deleteEarlier(name string) error {
	maps.DeleteFunc(l.out.links, func(link, _ string) bool {
		return !l.written[link] && (name == "." || strings.HasPrefix(link+"/", name+"/"))
	})
	if _, err := l.out.root.Lstat(name); err != nil {
		return nil //nolint:nilerr // There is nothing to delete.
	}
	return fs.WalkDir(l.out.root.FS(), name, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || l.written[name] {
			return err
		}
		if err := l.out.root.RemoveAll(name); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
}

// makeRoom lets a folder take the place of an earlier file or link, and the reverse.
func (l *layer) makeRoom(header *tar.Header) error {
	isDir := header.Typeflag == tar.TypeDir
	if isDir {
		delete(l.out.links, header.Name)
	}
	if present, err := l.out.root.Lstat(header.Name); err == nil && present.IsDir() != isDir {
		return l.deleteEarlier(header.Name)
	}
	return nil
}

// retarget gives an image's link the target that it has once /models is the top folder.
func (l *layer) retarget(header *tar.Header) (err error) {
	isHard := header.Typeflag == tar.TypeLink
	if !l.Image || (!isHard && (header.Typeflag != tar.TypeSymlink || !path.IsAbs(header.Linkname))) {
		return nil
	}
	target, inside := inImageRoot(header.Linkname)
	if !inside {
		return fault.New(fault.Unsafe, "the link %.200q points to %.200q, outside %s; put a copy in its place", header.Name, header.Linkname, imageRoot)
	}
	if header.Linkname = target; !isHard {
		header.Linkname, err = filepath.Rel(path.Dir(header.Name), target)
	}
	return err
}
