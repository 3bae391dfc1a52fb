package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-serving/berth/internal/storage/fault"
)

// publishing serializes this process's downloads. File locks alone would not, where one destination lies
// inside another or the file system has no locks.
var publishing sync.Mutex

// recordStage names the stage whose lock guards a folder's record. No source has this name.
const recordStage = ""

// A Version is all that one source puts into a destination.
type Version struct {
	// Dir, in the stage, holds the new files.
	Dir string
	// Kept are the paths of further files, which the destination has already.
	Kept []string
	// Versions has the store's version of each path, where there is one.
	Versions map[string]string
}

// Publish moves a version into the destination, and removes the files that only earlier downloads had.
// Other files stay, unless one has the name of a new file. It returns the names of those that may be left
// from an earlier version: the recorded ones that have changed since, or all if the folder had no record.
func (s *Stage) Publish(ctx context.Context, dest Destination, v Version) (unknown []string, err error) {
	publishing.Lock()
	defer publishing.Unlock()
	guard, err := OpenStage(ctx, dest.Dir, recordStage, func() {})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, guard.Remove()) }()
	if unlinked(s.lock) {
		return nil, fault.New(fault.Unknown, "a download of another source into %s has removed this one", dest.Dir)
	}
	root, err := os.OpenRoot(dest.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	p := &publication{Destination: dest, root: root, draft: guard.Path("record")}
	if err := p.plan(v); err != nil {
		return nil, err
	}
	if err := p.carryOut(v.Dir); err != nil {
		return nil, err
	}
	if len(p.earlier) == 0 {
		return unknownNames(dest.Dir, p.next), nil
	}
	return p.changedNames(), nil
}

func (p *publication) changedNames() (names []string) {
	current := keysOf(p.staying, p.next, p.stale)
	for _, e := range p.recorded {
		if _, err := p.root.Lstat(e.path); err == nil && e.size != folderSize && !current[e.key()] && p.replaces(e) {
			names = append(names, e.path)
		}
	}
	return names
}

// A publication is one change of a destination.
type publication struct {
	Destination
	root  *os.Root
	draft string

	// recorded is what the record lists, earlier is the intact part of that, and next is the new version.
	recorded, earlier, next []entry
	// staying are the earlier entries of other sources, and stale the ones to remove.
	staying, stale []entry
}

// plan fails if the version cannot be put in place, before anything has been moved.
func (p *publication) plan(v Version) (err error) {
	if p.recorded, err = readRecord(p.root, p.record()); err != nil {
		return err
	}
	p.earlier = intact(p.root, p.recorded)
	if err := p.addKept(v); err != nil {
		return err
	}
	if err := p.addStaged(v); err != nil {
		return err
	}
	p.staying = slices.DeleteFunc(slices.Clone(p.earlier), p.replaces)
	wanted := keysOf(p.staying, p.next)
	p.stale = slices.DeleteFunc(slices.Clone(p.earlier), func(e entry) bool { return wanted[e.key()] })
	return checkConflicts(v.Dir, p.Dir, ".", keysOf(p.stale))
}

func keysOf(lists ...[]entry) map[string]bool {
	keys := map[string]bool{}
	for _, list := range lists {
		for _, e := range list {
			keys[e.key()] = true
		}
	}
	return keys
}

func (p *publication) add(v Version, name string, info fs.FileInfo) {
	p.next = append(p.next, entry{source: p.Source, path: name, version: v.Versions[name]}.describing(info))
}

func (p *publication) addKept(v Version) error {
	recorded := keysOf(p.earlier)
	for _, name := range v.Kept {
		full := filepath.Join(p.Dir, name)
		info, err := os.Lstat(full)
		if errors.Is(err, fs.ErrNotExist) {
			return fault.New(fault.Changed, "%s was removed during the download", full)
		} else if err != nil {
			return err
		}
		// The record of a folder above or below may list this file too. Changing its time makes that record treat
		// it as someone else's, and so never delete it.
		// A cache has its own record and no such folders, and its versions share files, whose times must stay.
		if !recorded[name] && p.Record == "" && info.Mode().IsRegular() && os.Chtimes(full, time.Time{}, time.Now()) == nil {
			if info, err = os.Lstat(full); err != nil {
				return err
			}
		}
		p.add(v, name, info)
	}
	return nil
}

func (p *publication) addStaged(v Version) error {
	return filepath.WalkDir(v.Dir, func(full string, staged fs.DirEntry, err error) error {
		if err != nil || full == v.Dir {
			return err
		}
		if staged.Name() == RecordName { // An archive of a downloaded folder has one.
			if err := os.RemoveAll(full); err != nil || !staged.IsDir() {
				return err
			}
			return fs.SkipDir
		}
		info, err := staged.Info()
		if err != nil {
			return err
		}
		name := full[len(v.Dir)+1:]
		if last := len(p.next) - 1; last >= 0 && p.next[last].path == path.Dir(name) {
			p.next = p.next[:last] // That folder is not empty.
		}
		p.add(v, name, info)
		return nil
	})
}

// checkConflicts fails if the destination has a file where the new version has a folder, or the reverse,
// unless that is stale and will be removed.
func checkConflicts(from, to, dir string, stale map[string]bool) error {
	entries, err := os.ReadDir(filepath.Join(from, dir))
	if err != nil {
		return err
	}
	for _, staged := range entries {
		name := path.Join(dir, staged.Name())
		switch present, absent := os.Lstat(filepath.Join(to, name)); {
		case absent != nil:
		case present.IsDir() && staged.IsDir():
			err = checkConflicts(from, to, name, stale)
		case present.IsDir() != staged.IsDir():
			err = checkStale(to, name, stale)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkStale(dir, name string, stale map[string]bool) error {
	return filepath.WalkDir(filepath.Join(dir, name), func(full string, present fs.DirEntry, err error) error {
		if err != nil || present.IsDir() {
			return err
		}
		if relative, _ := filepath.Rel(dir, full); stale[relative] { // It is below dir.
			return nil
		}
		return fault.New(fault.Invalid, "cannot replace %s, since no earlier download is known to have written %s; move that away",
			filepath.Join(dir, name), full)
	})
}

func (p *publication) carryOut(dir string) error {
	// If the process is killed from here on, the record knows the files of both versions.
	record := filepath.Join(p.Dir, p.record())
	if err := writeRecord(record, p.draft, slices.Concat(p.earlier, p.next)); err != nil {
		return err
	}
	if err := removeEntries(p.root, p.stale); err != nil {
		return err
	}
	if err := merge(dir, p.Dir); err != nil {
		return err
	}
	for i, e := range p.next {
		// A file system on an object store moves a file by copying it, which changes its time.
		if info, err := os.Lstat(filepath.Join(p.Dir, e.path)); err == nil {
			p.next[i] = e.describing(info)
		}
	}
	return writeRecord(record, p.draft, slices.Concat(p.staying, p.next))
}

// merge moves the tree from into to. It descends only into real folders, and never follows a link in to.
func merge(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		src, dst := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch {
		case entry.IsDir() && isDir(dst):
			if err := merge(src, dst); err != nil {
				return err
			}
			continue
		case isDir(dst):
			err = removeEmpty(dst)
		}
		if err = errors.Join(err, unix.Rename(src, dst)); err != nil {
			return fmt.Errorf("cannot replace %s: %w", dst, err)
		}
	}
	return nil
}

// removeEmpty removes a folder that holds nothing but folders.
func removeEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeEmpty(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

func isDir(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}
