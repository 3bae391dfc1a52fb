// Package archive unpacks zip, tar and gzip files from an untrusted source.
package archive

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/berth-serving/berth/internal/storage/fault"
)

// Format is a kind of archive. The empty Format is a plain file.
type Format string

// The formats that can be unpacked.
const (
	Zip Format = "zip"
	// Tar may be compressed with gzip, bzip2, xz or zstd.
	Tar Format = "tar"
	// Gzip is a single compressed file.
	Gzip Format = "gzip"
)

// FormatOf returns the format that a file's name announces.
func FormatOf(name string) Format {
	name = strings.ToLower(name)
	for _, suffix := range []string{".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"} {
		if strings.HasSuffix(name, suffix) {
			return Tar
		}
	}
	switch filepath.Ext(name) {
	case ".zip":
		return Zip
	case ".gz":
		return Gzip
	default:
		return ""
	}
}

// Limits bound what an archive may expand to.
type Limits struct {
	// Bytes and Members count everything in the archive.
	Bytes   int64
	Members int
}

// Contents count the regular files that were unpacked.
type Contents struct {
	Files int
	Bytes int64
}

// Mode says what becomes of the archive.
type Mode int

const (
	// Keep leaves the archive as it is.
	Keep Mode = iota
	// Consume frees the archive as it is read, so that the disk need not hold
	// both it and its contents.
	Consume
)

// Unpack extracts the file at name into the empty folder dir.
func Unpack(ctx context.Context, format Format, name, dir string, mode Mode, limits Limits) (Contents, error) {
	in, err := openInput(ctx, name, mode)
	if err != nil {
		return Contents{}, err
	}
	defer in.file.Close()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Contents{}, err
	}
	defer root.Close()

	out := newWriter(root, limits)
	switch format {
	case Zip:
		err = unzip(in, out)
	case Tar:
		err = untar(in.stream(), out)
	default:
		err = gunzip(in.stream(), out, filepath.Base(name))
	}
	if err == nil {
		err = out.links.Create(root)
	}
	return out.contents, explain(ctx, format, err)
}

// explain reports an error as a corrupt archive, unless it comes from the disk.
func explain(ctx context.Context, format Format, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk || fault.KindOf(err) != fault.Unknown {
		return err
	}
	return fault.New(fault.Corrupt, "it is not a valid %s file: %w", format, err)
}

func gunzip(in io.Reader, out *writer, name string) error {
	r, err := gzip.NewReader(in)
	if err != nil {
		return err
	}
	if stem := strings.TrimSuffix(name, filepath.Ext(name)); FormatOf(name) == Gzip && strings.Trim(stem, ".") != "" {
		name = stem
	}
	return out.file(name, 0, r)
}

// maxZstdWindow is the most memory that the zstd program itself grants a file by default.
const maxZstdWindow = 128 << 20

// decompress goes by content, since names often claim the wrong compression.
func decompress(in *bufio.Reader) (io.Reader, error) {
	magic, _ := in.Peek(10) // A short file fails as a tar.
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(in)
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")):
		return bzip2.NewReader(in), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		return xz.NewReader(in)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		return zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		return in, nil
	}
}
