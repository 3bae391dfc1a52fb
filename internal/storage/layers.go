package storage

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/berth-serving/berth/internal/storage/archive"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/glob"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// wantedLayers leaves out each layer that is known to hold only a file which the patterns drop.
func wantedLayers(layers []source.Layer, filter glob.Filter) (paths []string) {
	for _, layer := range layers {
		if layer.File == "" || filter.Keep(layer.File) {
			paths = append(paths, layer.Path)
		}
	}
	return paths
}

// unpackLayers puts the contents of the plan's layers beside its other files in dir, and counts them all in result.
func (d *download) unpackLayers(ctx context.Context, p plan, dir string, result *Result) error {
	// The layers are moved aside, so that no member can take the place of a later one.
	packed := d.stage.Path("layers")
	if err := os.Rename(filepath.Join(dir, source.LayerDir), packed); err != nil {
		return err
	}
	defer os.RemoveAll(packed)
	layers := archive.Layers{Image: p.image, Keep: d.client.filter.Keep, Limits: archive.Limits{Bytes: d.expansionLimit(p.bytes), Members: tree.MaxFiles}}
	for _, layer := range p.layers {
		layers.Names = append(layers.Names, filepath.Join(packed, path.Base(layer)))
	}
	d.notice("unpacking the layers")
	if err := layers.Unpack(ctx, dir); err != nil {
		return err
	}
	result.Files, result.Bytes = 0, 0
	return filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			result.Files, result.Bytes = result.Files+1, result.Bytes+info.Size()
		}
		return err
	})
}

// publishLayers publishes a version whose folder still has the plan's layers in it.
func (d *download) publishLayers(ctx context.Context, p plan, version tree.Version, result Result) (Result, error) {
	if err := d.unpackLayers(ctx, p, version.Dir, &result); err != nil {
		return Result{}, err
	}
	if result.Files += len(version.Kept); result.Files > 0 {
		return result, d.publish(ctx, version)
	}
	if p.image {
		return Result{}, fault.New(fault.NotFound, "the image has no files in /models, or the patterns leave none")
	}
	return Result{}, fault.New(fault.NotFound, "the artifact has no files, or the patterns leave none")
}
