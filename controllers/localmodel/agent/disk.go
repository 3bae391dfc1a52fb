package agent

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const (
	manifestsDir = "manifests"
	trashDir     = "trash"
)

// ownDirs has the trash last, so that one sweep also deletes what it has just moved there.
var ownDirs = []string{modelcache.ModelsDir, modelcache.StagingDir, manifestsDir, trashDir}

// discarded matches the names that discard gives.
var discarded = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

// A disk is the cache's folder on a node. A copy enters and leaves models/ only by a rename.
type disk string

func (d disk) path(elements ...string) string {
	return filepath.Join(string(d), filepath.Join(elements...))
}

func (d disk) published(c modelcache.Copy) string { return d.path(modelcache.ModelsDir, string(c)) }
func (d disk) staged(c modelcache.Copy) string    { return d.path(modelcache.StagingDir, string(c)) }
func (d disk) manifest(c modelcache.Copy) string  { return d.path(manifestsDir, string(c)+".json") }

func (d disk) create() (err error) {
	for _, dir := range ownDirs {
		err = errors.Join(err, os.MkdirAll(d.path(dir), 0o755))
	}
	return err
}

// Prepare makes the agent's user the owner of the cache's folder, which the kubelet creates as root's.
func Prepare(root string) error {
	err := os.Chown(root, downloadjob.User, -1)
	for _, dir := range ownDirs {
		if failed := os.Lchown(disk(root).path(dir), downloadjob.User, -1); !isAbsent(failed) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func isDir(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

// publish writes the manifest of a staged copy, and then renames the copy into models/.
func (d disk) publish(c modelcache.Copy, m *manifest) error {
	if err := m.write(d.manifest(c)); err != nil {
		return err
	}
	entries, err := os.ReadDir(d.staged(c))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), downloadjob.ScratchPrefix) {
			err = errors.Join(err, d.discard(filepath.Join(d.staged(c), entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return os.Rename(d.staged(c), d.published(c))
}

// discard moves files and folders, if they exist, to where sweep deletes them.
func (d disk) discard(names ...string) (err error) {
	for _, name := range names {
		if failed := os.Rename(name, d.path(trashDir, rand.Text())); !isAbsent(failed) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// sweep deletes everything that belongs to an unwanted copy. It leaves files that are not named like a
// copy, since they are someone else's.
func (d disk) sweep(wanted func(modelcache.Copy) bool) (err error) {
	for _, dir := range ownDirs {
		entries, failed := os.ReadDir(d.path(dir))
		err = errors.Join(err, failed)
		for _, entry := range entries {
			base, _, _ := strings.Cut(entry.Name(), ".json")
			switch name, c := d.path(dir, entry.Name()), modelcache.Copy(base); {
			case dir == trashDir && (c.IsValid() || discarded.MatchString(entry.Name())):
				err = errors.Join(err, removeAll(name))
			case dir != trashDir && c.IsValid() && !wanted(c) && (entry.IsDir() || dir == manifestsDir):
				err = errors.Join(err, d.discard(name))
			}
		}
	}
	return err
}

// removeAll also removes folders that a download left without write permission.
func removeAll(name string) error {
	if err := os.RemoveAll(name); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), filepath.Base(name), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700) // RemoveAll reports what remains.
		}
		return nil
	})
	return os.RemoveAll(name)
}

// free returns the space that an unprivileged user can fill. It is unlimited if the file system does not say.
func (d disk) free() int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(string(d), &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // The field's type depends on the platform.
}

// diskUsage returns the space that a folder really takes. File sizes would overstate it, because
// unfinished downloads are sparse.
func diskUsage(dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.IsDir() && info.Name() == downloadjob.EarlierDir {
			return fs.SkipDir // Its files belong to another version.
		}
		if err == nil && info.Mode().IsRegular() {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return bytes
}
