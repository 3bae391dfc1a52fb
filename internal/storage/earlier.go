package storage

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// Earlier is another version of a source, on the file system of the destination. A download makes hard links
// to its files that have not changed, and writes to none of them.
type Earlier struct {
	Dir string
	// Versions is what Request.OnVersions got for those files. One that it lacks is compared by its checksum.
	Versions map[string]string
}

// fileVersion is short, and shows nothing of the store's own value.
func fileVersion(o transfer.Object) string {
	if o.Version == "" {
		return ""
	}
	return digest.Bytes(fmt.Appendf(nil, "%q %d", o.Version, o.Size))
}

// versionsByPath leaves out the files that have no version, and an archive, which does not stay.
func (p *plan) versionsByPath() map[string]string {
	versions := map[string]string{}
	for _, o := range p.objects {
		if version := fileVersion(o); version != "" && p.format == "" {
			versions[o.Path] = version
		}
	}
	return versions
}

// offer has a job look for unchanged files in the earlier version. A file whose listing has a binding checksum
// must match that, since the download vouches for it. For the others the same version will do.
func (e *Earlier) offer(plan plan, job *transfer.Job) {
	versions := plan.versionsByPath()
	for _, o := range plan.objects {
		if !o.Sum.IsZero() && o.Sum.Trust == checksum.Binding {
			delete(versions, o.Path)
		}
	}
	job.Installed, job.Recorded = e.Dir, nil
	job.Has = func(path string) bool {
		if version := versions[path]; version == "" || version != e.Versions[path] {
			return false
		}
		info, err := os.Lstat(filepath.Join(e.Dir, path))
		return err == nil && info.Mode().IsRegular()
	}
}

// takeEarlier completes a version with the files that its job has kept, and reports the versions of all.
func (d *download) takeEarlier(plan plan, version *tree.Version) error {
	if d.OnVersions != nil {
		d.OnVersions(plan.versionsByPath())
	}
	if d.Earlier == nil {
		return nil
	}
	for _, path := range version.Kept {
		if err := os.Link(filepath.Join(d.Earlier.Dir, path), filepath.Join(version.Dir, path)); err != nil {
			return err
		}
	}
	version.Kept = nil
	return nil
}
