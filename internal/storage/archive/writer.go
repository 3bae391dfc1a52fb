package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	bufferSize    = 256 << 10
	maxLinkTarget = 1024
)

// writer creates the members of an archive within limits.
type writer struct {
	root   *os.Root
	limits Limits
	links  tree.Links
	buf    []byte

	members  int
	expanded int64
	contents Contents
}

func newWriter(root *os.Root, limits Limits) *writer {
	return &writer{root: root, limits: limits, links: tree.Links{}, buf: make([]byte, bufferSize)}
}

func (w *writer) count() error {
	if w.members++; w.members > w.limits.Members {
		return fault.New(fault.Unsafe, "the archive has more than %d members", w.limits.Members)
	}
	return nil
}

// fits fails if n more bytes would pass the limit.
func (w *writer) fits(n uint64) error {
	if w.expanded > w.limits.Bytes || n > uint64(w.limits.Bytes-w.expanded) {
		return fault.New(fault.Unsafe, "the archive expands to more than %s; raise STORAGE_MAX_EXPANSION if that is intended",
			tree.Size(w.limits.Bytes))
	}
	return nil
}

// place checks a member's name and the limits, and makes its parent folder.
func (w *writer) place(name string) (string, error) {
	if err := w.count(); err != nil {
		return "", err
	}
	name, err := tree.CleanName(name)
	if err != nil {
		return "", err
	}
	return name, w.root.MkdirAll(path.Dir(name), tree.DirMode)
}

// replace is place for a member that takes over from an earlier one of its name.
func (w *writer) replace(name string) (string, error) {
	name, err := w.place(name)
	if err != nil {
		return "", err
	}
	delete(w.links, name)
	if err := w.root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return name, err
	}
	return name, nil
}

func (w *writer) dir(name string) error {
	name, err := w.place(name)
	if err != nil {
		return err
	}
	return w.root.MkdirAll(name, tree.DirMode)
}

func (w *writer) file(name string, mode fs.FileMode, content io.Reader) error {
	name, err := w.replace(name)
	if err != nil {
		return err
	}
	perm := fs.FileMode(tree.FileMode)
	if mode&0o100 != 0 {
		perm = tree.ExecMode
	}
	out, err := w.root.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, perm)
	if err != nil {
		return err
	}
	n, err := w.copy(out, content)
	w.contents.Files++
	w.contents.Bytes += n
	return errors.Join(err, out.Close())
}

func (w *writer) copy(to io.Writer, from io.Reader) (int64, error) {
	// The wrapper hides ReadFrom, which would bring a smaller buffer of its own.
	n, err := io.CopyBuffer(struct{ io.Writer }{to}, io.LimitReader(from, w.limits.Bytes-w.expanded+1), w.buf)
	w.expanded += n
	if err != nil {
		return n, err
	}
	return n, w.fits(0)
}

func (w *writer) symlink(name, target string) error {
	name, err := w.replace(name)
	if err != nil {
		return err
	}
	if len(target) > maxLinkTarget {
		return fault.New(fault.Unsafe, "the link %.200q has a target of more than %d bytes", name, maxLinkTarget)
	}
	w.links[name] = target
	// Targets wait in memory, so they count as content.
	w.expanded += int64(len(target))
	return w.fits(0)
}

func (w *writer) hardLink(name, target string) error {
	target, err := tree.CleanName(target)
	if err != nil {
		return err
	}
	if linked, ok := w.links[target]; ok {
		return w.symlink(name, linked)
	}
	if path.Clean(name) == target { // GNU tar writes this for a file that was named twice.
		return w.count()
	}
	if name, err = w.replace(name); err != nil {
		return err
	}
	w.contents.Files++
	return w.root.Link(target, name)
}

func special(name string) error {
	return fault.New(fault.Unsafe, "the member %.200q is a device or a pipe", name)
}
