package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// adopt takes over the folders that KServe's agent reported as downloaded. KServe keeps one folder
// for each URI, whoever asked for it, so each namespace's is moved or linked to a folder of its own.
func (a *Agent) adopt(ctx context.Context, wants []want, reported map[string]v1alpha1.ModelStatus) {
	wants = slices.DeleteFunc(slices.Clone(wants), func(w want) bool {
		return !slices.ContainsFunc(w.keys, func(key string) bool { return reported[key] == v1alpha1.ModelDownloaded })
	})
	for i, w := range wants {
		shared := slices.ContainsFunc(wants[i+1:], func(other want) bool { return other.uri == w.uri }) ||
			slices.ContainsFunc(wants, func(other want) bool { return other.copy == modelcache.CopyOf("", w.uri) })
		if err := a.disk.adopt(modelcache.CopyOf("", w.uri), w.copy, shared); err != nil {
			log.FromContext(ctx).Error(err, "Could not adopt a folder; the model will be downloaded again", "copy", w.copy)
		}
	}
}

func (d disk) adopt(from, to modelcache.Copy, shared bool) error {
	if known, err := readManifest(d.manifest(to)); err != nil || (known != nil && isDir(d.published(to))) {
		return err
	}
	m, err := survey(d.published(from))
	if err != nil {
		return err
	}
	if len(m.Files) == 0 {
		return errors.New("it is empty")
	}
	switch err := m.write(d.manifest(to)); {
	case err != nil || from == to:
		return err
	case !shared: // Pods that have the folder mounted follow it.
		return os.Rename(d.published(from), d.published(to))
	}
	scratch := d.path(trashDir, string(to)) // where it is swept up if this fails
	for _, f := range m.Files {
		name := filepath.Join(scratch, f.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.Link(filepath.Join(d.published(from), f.Path), name)); err != nil {
			return err
		}
	}
	return os.Rename(scratch, d.published(to))
}
