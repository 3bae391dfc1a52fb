package tree

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A Destination is the folder that one download writes to. The download replaces the files of all earlier
// ones, except those that Beside keeps.
type Destination struct {
	Dir string
	// Source identifies the download in the record.
	Source string
	// Beside, if not nil, reports whether the files of another source are to stay.
	Beside func(source string) bool
	// Record, if not empty, is used in place of RecordName.
	Record string
}

func (d Destination) record() string { return cmp.Or(d.Record, RecordName) }

func (d Destination) replaces(e entry) bool {
	return e.source == d.Source || d.Beside == nil || !d.Beside(e.source)
}

// intactEntries returns what the record lists and the folder still has.
func (d Destination) intactEntries(root *os.Root) ([]entry, error) {
	entries, err := readRecord(root, d.record())
	return intact(root, entries), err
}

func intact(root *os.Root, entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !e.intact(root) })
}

// Installed describes a file that an earlier download left, and that nobody has changed since.
type Installed struct {
	// Version is empty unless this same source put the file there.
	Version string
}

// Installed returns, by path, the files that this download takes the place of.
func (d Destination) Installed() (map[string]Installed, error) {
	root, err := os.OpenRoot(d.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	entries, err := d.intactEntries(root)
	installed := map[string]Installed{}
	for _, e := range entries {
		if e.source == d.Source {
			installed[e.path] = Installed{Version: e.version}
		} else if d.replaces(e) {
			installed[e.path] = Installed{}
		}
	}
	return installed, err
}

// HasDownload reports whether a download has begun or ended in dir.
func HasDownload(dir string) bool {
	entries, _ := os.ReadDir(dir) // Without a folder there is none.
	return HasRecord(dir) || slices.ContainsFunc(entries, isStage)
}

// HasRecord reports whether dir has a list of what downloads have put there.
func HasRecord(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, RecordName))
	return err == nil
}

// RemoveDownloads removes all that downloads have put into dir, and dir too if it is then empty.
func RemoveDownloads(dir string) error {
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	entries, err := Destination{Dir: dir}.intactEntries(root)
	if err != nil {
		return err
	}
	if err := errors.Join(removeEntries(root, entries), RemoveAbandoned(dir, nil)); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, RecordName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(dir) // It stays if it has someone else's files.
	return nil
}

// removeEntries also removes the folders that this leaves empty.
func removeEntries(root *os.Root, entries []entry) error {
	for _, e := range entries {
		if err := root.Remove(e.path); err != nil && e.size != folderSize && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for dir := path.Dir(e.path); dir != "." && isDir(filepath.Join(root.Name(), dir)); dir = path.Dir(dir) {
			if root.Remove(dir) != nil {
				break
			}
		}
	}
	return nil
}

// unknownNames returns the visible names at the top of dir that lead to none of the entries.
func unknownNames(dir string, entries []entry) (names []string) {
	known := map[string]bool{"lost+found": true}
	for _, e := range entries {
		top, _, _ := strings.Cut(e.path, "/")
		known[top] = true
	}
	present, _ := os.ReadDir(dir) // The names are only for a notice.
	for _, e := range present {
		if !known[e.Name()] && !strings.HasPrefix(e.Name(), ".") && !holdsOnlyDownloads(filepath.Join(dir, e.Name())) {
			names = append(names, e.Name())
		}
	}
	return names
}

// holdsOnlyDownloads reports whether dir is another destination, or only the way to some, as /mnt/lora is.
func holdsOnlyDownloads(dir string) bool {
	if HasDownload(dir) {
		return true
	}
	entries, _ := os.ReadDir(dir) // A file has none.
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return !e.IsDir() || !holdsOnlyDownloads(filepath.Join(dir, e.Name()))
	})
}
