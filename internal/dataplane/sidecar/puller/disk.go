package puller

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// markerPrefix starts the name of the file that says a model is whole. It holds the model's spec.
const markerPrefix = "SUCCESS."

// A disk is a folder with a subfolder for each model.
type disk string

func isFolderName(name string) bool {
	return name != "" && !strings.HasPrefix(name, ".") && !strings.ContainsAny(name, "/\x00")
}

func (d disk) dir(name string) string { return filepath.Join(string(d), name) }

// models lists the models that an earlier run left, whole or not.
func (d disk) models() (names []string, err error) {
	if err := os.MkdirAll(string(d), tree.DirMode); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if _, whole := d.spec(entry.Name()); whole || (isFolderName(entry.Name()) && tree.HasDownload(d.dir(entry.Name()))) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// markers returns the spec in each marker, by the marker's path.
func (d disk) markers(name string) map[string]sidecarapi.Spec {
	markers := map[string]sidecarapi.Spec{}
	entries, _ := os.ReadDir(d.dir(name)) // Without a folder there is no marker.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), markerPrefix) {
			var spec sidecarapi.Spec
			path := filepath.Join(d.dir(name), entry.Name())
			if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &spec) == nil && spec.StorageURI != "" {
				markers[path] = spec
			}
		}
	}
	return markers
}

func (d disk) spec(name string) (spec sidecarapi.Spec, whole bool) {
	for _, spec := range d.markers(name) {
		return spec, true
	}
	return sidecarapi.Spec{}, false
}

func (d disk) mark(name string, spec sidecarapi.Spec) error {
	// A model that was copied from another server's folder may contain that server's marker.
	if err := d.unmark(name); err != nil {
		return err
	}
	data, _ := json.Marshal(spec) // strings always marshal
	return os.WriteFile(filepath.Join(d.dir(name), markerPrefix+spec.Digest()), data, tree.FileMode)
}

func (d disk) unmark(name string) (err error) {
	for path := range d.markers(name) {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// remove deletes what was downloaded for a model, and leaves anyone else's files.
func (d disk) remove(name string) error {
	_, whole := d.spec(name)
	// The marker goes first, so that half a model is never taken for a whole one.
	if err := d.unmark(name); err != nil {
		return err
	}
	if whole && !tree.HasRecord(d.dir(name)) {
		// A folder without a record is from a puller that wrote none, and everything in it was downloaded.
		return os.RemoveAll(d.dir(name))
	}
	return tree.RemoveDownloads(d.dir(name))
}
