package agent

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// adopt takes over the folders that KServe's agent reported as downloaded. KServe keeps one folder
// for each URI, whoever asked for it, so each namespace's is moved or linked to a folder of its own.
func (a *Agent) adopt(ctx context.Context, desired []desiredCopy, reported map[string]v1alpha1.ModelStatus) {
	desired = slices.DeleteFunc(slices.Clone(desired), func(d desiredCopy) bool {
		return d.version != "" || !slices.ContainsFunc(d.keys, func(key string) bool { return reported[key] == v1alpha1.ModelDownloaded })
	})
	for i, d := range desired {
		shared := slices.ContainsFunc(desired[i+1:], func(other desiredCopy) bool { return other.uri == d.uri }) ||
			slices.ContainsFunc(desired, func(other desiredCopy) bool { return other.copy == modelcache.CopyOf("", d.uri) })
		if err := a.disk.adopt(modelcache.CopyOf("", d.uri), d.copy, shared); err != nil {
			log.FromContext(ctx).Error(err, "Could not adopt a folder; the model will be downloaded again", "copy", d.copy)
		}
	}
}

func (d disk) adopt(from, to modelcache.Copy, shared bool) error {
	if known, err := readManifest(d.manifest(to)); err != nil || (known != nil && isDir(d.published(to))) {
		return err
	}
	m, err := scanFolder(d.published(from))
	if err != nil {
		return err
	}
	if len(m.Files) == 0 {
		return errors.New("it is empty")
	}
	switch err := m.write(d.manifest(to)); {
	case err != nil || from == to:
		return err
	case !shared: // A rename does not disturb the pods that have the folder mounted.
		return os.Rename(d.published(from), d.published(to))
	}
	scratch := d.path(trashDir, string(to)) // If linking fails, the next sweep deletes this.
	for _, f := range m.Files {
		if err := link(filepath.Join(d.published(from), f.Path), filepath.Join(scratch, f.Path)); err != nil {
			return err
		}
	}
	return os.Rename(scratch, d.published(to))
}

// kserveFolder returns the name that KServe has for a copy's folder, which is without a namespace.
func kserveFolder(c string) string {
	key, _, _ := strings.Cut(c, "-")
	return key
}

// linkAdopted puts a symbolic link where KServe had the folder of a namespace cache. KServe wrote that path
// into the pod templates of LLM services, and without the link their next pod would find an empty folder.
func (d disk) linkAdopted(copies map[string]v1alpha1.LocalModelCopy) (err error) {
	for _, c := range slices.Sorted(maps.Keys(copies)) {
		old := kserveFolder(c)
		if _, taken := copies[old]; taken || !copies[c].Adopted {
			continue
		}
		if failed := os.Symlink(c, d.path(modelcache.ModelsDir, old)); !errors.Is(failed, fs.ErrExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// pruneLinks removes such a link when its copy goes. It also does when a cluster cache needs the name,
// because that cache's volumes must not show a tenant's copy.
func (d disk) pruneLinks(wanted func(modelcache.Copy) bool) error {
	entries, err := os.ReadDir(d.path(modelcache.ModelsDir))
	for _, entry := range entries {
		old := modelcache.Copy(entry.Name())
		target, failed := os.Readlink(d.published(old))
		ours := failed == nil && old.IsValid() && kserveFolder(target) == entry.Name()
		if ours && (wanted(old) || !wanted(modelcache.Copy(target))) {
			err = errors.Join(err, os.Remove(d.published(old)))
		}
	}
	return err
}
