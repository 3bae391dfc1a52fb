package archive

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

func untar(in *bufio.Reader, out *writer) error {
	err := readTar(in, out, func(header *tar.Header, content io.Reader) error { return tarMember(header, content, out) })
	if err == nil && out.members == 0 {
		return errors.New("it is empty")
	}
	return err
}

// readTar calls member for each one, and then checks the compression's checksum.
func readTar(in *bufio.Reader, out *writer, member func(*tar.Header, io.Reader) error) error {
	plain, err := decompress(in)
	if err != nil {
		return err
	}
	if decoder, ok := plain.(*zstd.Decoder); ok {
		defer decoder.Close()
	}
	r := tar.NewReader(plain)
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := member(header, r); err != nil {
			return err
		}
	}
	// The compression's own checksum comes after the last member. Padding may
	// follow it, which gzip takes for a bad second stream.
	if _, err := out.copy(io.Discard, plain); !errors.Is(err, gzip.ErrHeader) {
		return err
	}
	return nil
}

func tarMember(header *tar.Header, content io.Reader, out *writer) error {
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		if err := out.fits(uint64(header.Size)); err != nil {
			return err
		}
		return out.file(header.Name, header.FileInfo().Mode(), content)
	case tar.TypeDir:
		return out.dir(header.Name)
	case tar.TypeSymlink:
		return out.symlink(header.Name, header.Linkname)
	case tar.TypeLink:
		return out.hardLink(header.Name, header.Linkname)
	case tar.TypeXGlobalHeader: // git archive starts with one.
		return out.count()
	default:
		return special(header.Name)
	}
}
