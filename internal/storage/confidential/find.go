package confidential

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/jwe"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	suffix = ".jwe"
	// magic is `{"` and a letter in base64, with which a compact JWE begins.
	magic = "eyJ"
)

// PlainName returns the name that a file has after decryption.
func PlainName(name string) string {
	if hasSuffix(name) {
		return name[:len(name)-len(suffix)]
	}
	return name
}

func hasSuffix(name string) bool { return strings.EqualFold(filepath.Ext(name), suffix) }

type encrypted struct{ path, plainPath string }

// find returns the encrypted files. A link counts as the file that it leads to. Links come first, since a
// file is removed once it has been decrypted.
func (j Job) find(ctx context.Context) ([]encrypted, error) {
	var links, files []encrypted
	err := walk(j.From, func(path string, entry fs.DirEntry) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if is, err := j.isEncrypted(path); !is {
			return err
		}
		if f := (encrypted{path, PlainName(path)}); entry.Type().IsRegular() {
			files = append(files, f)
		} else {
			links = append(links, f)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	files = append(links, files...)
	return files, j.checkNames(files)
}

func (j Job) isEncrypted(path string) (bool, error) {
	name := filepath.Join(j.From, path)
	if !isFile(name) {
		return false, nil
	}
	if hasSuffix(name) || hasSuffix(tree.Resolve(name)) {
		return true, nil
	}
	in, err := open(name)
	if err != nil {
		return false, err
	}
	defer in.Close()
	if start, err := io.ReadAll(io.LimitReader(in, int64(len(magic)))); string(start) != magic {
		return false, err
	}
	is, err := jwe.IsCompact(in.content())
	if !is && err == nil {
		j.Notice(path + " begins with " + magic + " but is no JWE, so it stays as it is")
	}
	return is, err
}

// isFile is false for a link that leads nowhere, and for a pipe, which would block a reader.
func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// checkNames fails before the slow work if some plaintext can have no name.
func (j Job) checkNames(files []encrypted) error {
	taken := map[string]string{}
	for _, f := range files {
		if strings.Trim(PlainName(filepath.Base(f.path)), ".") == "" {
			return fault.New(fault.Unsafe, "%q has no name without its %s; rename it", f.path, suffix)
		}
		if other, found := taken[f.plainPath]; found {
			return fault.New(fault.Unsafe, "%q and %q would both be decrypted to %q; remove one", other, f.path, f.plainPath)
		}
		if info, err := os.Stat(filepath.Join(j.From, f.plainPath)); err == nil && info.IsDir() {
			return fault.New(fault.Unsafe, "%q would be decrypted to %q, which is a folder; rename one", f.path, f.plainPath)
		}
		taken[f.plainPath] = f.path
	}
	return nil
}

type input struct {
	*os.File
	info fs.FileInfo
}

func open(name string) (input, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrPermission) { // It is a local source's file, and no fault of the destination.
		return input{}, fault.New(fault.Denied, "user %d may not read %s", os.Getuid(), tree.Resolve(name))
	} else if err != nil {
		return input{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return input{}, errors.Join(err, file.Close())
	}
	return input{file, info}, nil
}

func (in input) content() *io.SectionReader { return io.NewSectionReader(in, 0, in.info.Size()) }

func (in input) plainMode() fs.FileMode {
	if in.info.Mode()&0o111 != 0 {
		return tree.ExecMode
	}
	return tree.FileMode
}
