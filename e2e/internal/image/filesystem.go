package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// filesystem is an image's content by absolute path. It keeps no owner, time or umask from this
// machine, so equal files give an equal layer.
type filesystem map[string]entry

type entry struct {
	header tar.Header
	source string // The file on this machine that has the content, or else
	text   string // the content itself.
}

func (f filesystem) add(name string, e entry) {
	if parent := path.Dir(name); parent != "/" {
		if _, ok := f[parent]; !ok {
			f.addDir(parent, 0o755)
		}
	}
	e.header.Name = strings.TrimPrefix(name, "/")
	f[name] = e
}

func (f filesystem) addDir(name string, mode int64) {
	f.add(name, entry{header: tar.Header{Typeflag: tar.TypeDir, Mode: mode}})
}

func (f filesystem) addLink(name, target string) {
	f.add(name, entry{header: tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: target}})
}

func (f filesystem) addText(name, text string) {
	f.add(name, entry{header: tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(text))}, text: text})
}

// addFile adds the file that source is or links to.
func (f filesystem) addFile(name, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	mode := int64(0o644)
	if info.Mode()&fs.FileMode(0o111) != 0 {
		mode = 0o755
	}
	f.add(name, entry{header: tar.Header{Typeflag: tar.TypeReg, Mode: mode, Size: info.Size()}, source: source})
	return nil
}

// layer is left uncompressed: it usually travels no further than this machine, where gzip would
// take longer than everything else together.
func (f filesystem) layer() (v1.Layer, error) {
	archive, err := f.archive()
	if err != nil {
		return nil, err
	}
	return static.NewLayer(archive, types.OCIUncompressedLayer), nil
}

func (f filesystem) archive() ([]byte, error) {
	const overheadPerEntry = 2048
	var size int64
	for _, e := range f {
		size += e.header.Size + overheadPerEntry
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size))

	w := tar.NewWriter(buffer)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := f[name].writeTo(w); err != nil {
			return nil, fmt.Errorf("packing %s: %w", name, err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return buffer.Bytes(), nil
}

func (e entry) writeTo(w *tar.Writer) error {
	if err := w.WriteHeader(&e.header); err != nil {
		return err
	}
	if e.source == "" {
		_, err := io.WriteString(w, e.text)
		return err
	}
	file, err := os.Open(e.source)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
