package agent

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// earlier returns another version of a desired copy that is whole on this node, or a nil manifest.
func (d disk) earlier(desired desiredCopy) (modelcache.Copy, *manifest) {
	for _, c := range desired.otherVersions {
		if m, _ := readManifest(d.manifest(c)); m != nil && isDir(d.published(c)) {
			return c, m
		}
	}
	return "", nil
}

// stage makes a download's folder. A new one gets hard links to another version's files, from which the Job
// takes those that have not changed.
func (d disk) stage(desired desiredCopy) error {
	if isDir(d.staged(desired.copy)) {
		return nil
	}
	if err := os.MkdirAll(d.staged(desired.copy), 0o755); err != nil {
		return err
	}
	from, m := d.earlier(desired)
	if m == nil {
		return nil
	}
	dir, versions := filepath.Join(d.staged(desired.copy), downloadjob.EarlierDir), map[string]string{}
	for _, f := range m.Files {
		name := filepath.Join(d.published(from), f.Path)
		// A file that cannot be linked is downloaded.
		if m.isReusable(f, name) && link(name, filepath.Join(dir, f.Path)) == nil && f.Version != "" {
			versions[f.Path] = f.Version
		}
	}
	if len(versions) == 0 {
		return nil
	}
	return downloadjob.WriteVersions(dir, versions)
}

// isReusable reports whether a Job may have the file at name. It must be as the manifest lists it. It must
// also be this copy's alone if it came from KServe, whose files several namespaces may share.
func (m *manifest) isReusable(f file, name string) bool {
	info, err := os.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() != f.Size || info.ModTime().Unix() != f.Modified {
		return false
	}
	return m.Job != "" || info.Sys().(*syscall.Stat_t).Nlink == 1
}

// link makes a hard link, and the folders above it.
func link(from, to string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.Link(from, to))
}

// noteReuse completes a staged copy's manifest with each file's version, for the next refresh. A file from
// another version brings its checksum along, so that damage which had not been found yet is still found.
func (d disk) noteReuse(desired desiredCopy, m *manifest) {
	files := map[string]*file{}
	for i := range m.Files {
		files[m.Files[i].Path] = &m.Files[i]
	}
	downloadjob.ReadVersions(d.staged(desired.copy), func(path, version string) {
		if f := files[path]; f != nil {
			f.Version = version
		}
	})
	from, earlier := d.earlier(desired)
	if earlier == nil {
		return
	}
	for _, old := range earlier.Files {
		if f := files[old.Path]; f != nil && isSameFile(filepath.Join(d.published(from), f.Path), filepath.Join(d.staged(desired.copy), f.Path)) {
			f.SHA256, m.Reused = old.SHA256, m.Reused+f.Size
		}
	}
}

func isSameFile(a, b string) bool {
	first, errA := os.Lstat(a)
	second, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
