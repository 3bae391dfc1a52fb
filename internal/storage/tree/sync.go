package tree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Sync flushes the files and folders under dir to disk, except for staging folders.
func Sync(dir string) error {
	return filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && strings.HasPrefix(entry.Name(), StagePrefix):
			return fs.SkipDir
		case !entry.IsDir() && !entry.Type().IsRegular():
			return nil
		}
		f, err := os.Open(name)
		if errors.Is(err, fs.ErrPermission) { // not ours, such as lost+found
			return skip(entry)
		} else if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
}

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}
