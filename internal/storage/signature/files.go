package signature

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-serving/berth/internal/storage/tree"
)

// Files are those of a model, by their paths in it.
type Files map[string]File

// A File is one of a model's files on disk.
type File struct {
	Name string
	Size int64
	// SHA256 is set if the bytes are already known to have this digest.
	SHA256 []byte
}

// AddFolder adds all files under dir.
func (files Files) AddFolder(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return files.Add(dir, path)
	})
}

// Add adds the file at a path under dir. It refuses a link, which could lead to other bytes in the server's container.
func (files Files) Add(dir, path string) error {
	name := filepath.Join(dir, path)
	info, err := os.Lstat(name)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return refusal("%.200q is a link or a special file, which a signed model may not have; put a copy in its place", path)
	case len(files) >= tree.MaxFiles:
		return refusal("the model has more than %d files", tree.MaxFiles)
	}
	files[path] = File{Name: name, Size: info.Size()}
	return nil
}
