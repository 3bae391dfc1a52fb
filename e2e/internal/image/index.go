package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Index joins images for different platforms into one. They are compressed, since it will travel.
func Index(images ...v1.Image) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, img := range images {
		config, err := img.ConfigFile()
		if err != nil {
			return nil, err
		}
		layers, err := img.Layers()
		if err != nil {
			return nil, err
		}
		for i, layer := range layers {
			if layers[i], err = tarball.LayerFromOpener(layer.Uncompressed, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching); err != nil {
				return nil, err
			}
		}
		if img, err = fromLayers(config.Architecture, config.Config, layers...); err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index, nil
}

// WriteLayout saves the Index of images as an archive of an OCI layout.
func WriteLayout(file string, tag name.Tag, images ...v1.Image) error {
	index, err := Index(images...)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "berth-layout")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	names := map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.TagStr()}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: names}})); err != nil {
		return err
	}
	files := filesystem{}
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return files.addFile("/"+path, filepath.Join(dir, path))
	})
	if err != nil {
		return err
	}
	archive, err := files.archive()
	if err != nil {
		return err
	}
	return os.WriteFile(file, archive, 0o644)
}

// ReadLayout returns one architecture's image from a file of WriteLayout's. It needs the empty
// folder dir for as long as the image is in use.
func ReadLayout(file, dir, arch string) (v1.Image, error) {
	if err := unpack(file, dir); err != nil {
		return nil, err
	}
	index, err := layout.ImageIndexFromPath(dir)
	for err == nil {
		var manifest *v1.IndexManifest
		if manifest, err = index.IndexManifest(); err != nil {
			break
		}
		for _, m := range manifest.Manifests {
			if m.Platform != nil && m.Platform.Architecture == arch {
				return index.Image(m.Digest)
			}
		}
		if len(manifest.Manifests) != 1 || !manifest.Manifests[0].MediaType.IsIndex() {
			return nil, fmt.Errorf("%s has no image for %s", file, arch)
		}
		index, err = index.ImageIndex(manifest.Manifests[0].Digest)
	}
	return nil, err
}

func unpack(file, dir string) error {
	archive, err := os.Open(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		content, err := io.ReadAll(r)
		if err == nil && header.Typeflag == tar.TypeDir {
			err = root.MkdirAll(header.Name, 0o755)
		} else if err == nil {
			err = root.WriteFile(header.Name, content, 0o644)
		}
		if err != nil {
			return err
		}
	}
}
