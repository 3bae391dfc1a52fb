package oci

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

const (
	dockerConfig = "application/vnd.docker.container.image.v1+json"
	// unpackAnnotation is on a layer that ORAS has made from a folder.
	unpackAnnotation = "io.deis.oras.content.unpack"
)

var (
	imageLayer = regexp.MustCompile(`^application/vnd\.(oci\.image\.layer|docker\.image\.rootfs)\.`)
	// ModelPack wrote cnai for cncf before v0.0.7.
	packedModelLayer = regexp.MustCompile(`^application/vnd\.(cncf|cnai)\.model\..*\.tar(\+gzip|\+zstd)?$`)
)

// fileMetadata is what ModelPack says of the file or folder in a layer.
type fileMetadata struct {
	Mode     uint32 `json:"mode"`
	Typeflag *byte  `json:"typeflag"`
}

func modelAnnotation(layer ocispec.Descriptor, name string) string {
	return cmp.Or(layer.Annotations["org.cncf.model."+name], layer.Annotations["org.cnai.model."+name])
}

func isImage(m ocispec.Manifest) bool {
	return m.ArtifactType == "" && (m.Config.MediaType == ocispec.MediaTypeImageConfig || m.Config.MediaType == dockerConfig) &&
		!slices.ContainsFunc(m.Layers, func(layer ocispec.Descriptor) bool { return !imageLayer.MatchString(layer.MediaType) })
}

// listLayers makes an object of each layer: the file itself, or a tar file to unpack.
func listLayers(m ocispec.Manifest, blob func(ocispec.Descriptor) transfer.Object, notice func(string)) (source.Listing, error) {
	listing := source.Listing{Image: isImage(m)}
	for i, layer := range m.Layers {
		var file fileMetadata
		_ = json.Unmarshal([]byte(modelAnnotation(layer, "file.metadata+json")), &file) // It is optional.
		object, name := blob(layer), cmp.Or(modelAnnotation(layer, "filepath"), layer.Annotations[ocispec.AnnotationTitle])
		switch {
		case listing.Image, packedModelLayer.MatchString(layer.MediaType), layer.Annotations[unpackAnnotation] == "true":
			packed := source.Layer{Path: path.Join(source.LayerDir, strconv.Itoa(i+1))}
			if !listing.Image && name != "" && file.Typeflag != nil && (*file.Typeflag == 0 || *file.Typeflag == tar.TypeReg) {
				packed.File = path.Clean(name)
			}
			object.Path, listing.Layers = packed.Path, append(listing.Layers, packed)
		case name == "":
			notice(fmt.Sprintf("layer %d, of the type %.100q, has no file name and is left out", i+1, layer.MediaType))
			continue
		default:
			object.Path, object.Executable = name, file.Mode&0o100 != 0
		}
		listing.Objects = append(listing.Objects, object)
	}
	if len(listing.Objects) == 0 {
		return listing, fault.New(fault.NotFound, "it is no image, and none of its layers has a file name; push it with oras or modctl")
	}
	return listing, nil
}
