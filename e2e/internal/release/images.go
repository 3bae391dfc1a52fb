package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/berth-serving/berth/e2e/internal/image"
)

// PushImages sends each image to the registry, with the credentials of `docker login`.
func (r *Release) PushImages(ctx context.Context) error {
	return r.eachImage(ctx, func(_ Component, tag name.Tag, images []v1.Image) error {
		index, err := image.Index(images...)
		if err != nil {
			return err
		}
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("pushing %s (have you run `docker login %s`?): %w", tag, tag.RegistryStr(), err)
		}
		r.report("Pushed %s", tag)
		return nil
	})
}

// WriteImages saves each image as NAME.tar: in Docker's format for one platform, and in OCI's for several.
func (r *Release) WriteImages(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return r.eachImage(ctx, func(c Component, tag name.Tag, images []v1.Image) error {
		file := filepath.Join(dir, c.Name+".tar")
		r.report("Writing %s to %s", tag, file)
		if len(images) == 1 {
			return tarball.WriteToFile(file, tag, images[0])
		}
		return image.WriteLayout(file, tag, images...)
	})
}

// eachImage builds each component for the platforms that are Linux.
func (r *Release) eachImage(ctx context.Context, use func(Component, name.Tag, []v1.Image) error) error {
	for _, c := range r.Components {
		if !c.HasImage() {
			continue
		}
		tag, err := name.NewTag(r.registry + "/" + c.Name + ":" + c.Version)
		if err != nil {
			return fmt.Errorf("naming the image of %s, with a registry such as registry.example.com/team: %w", c.Name, err)
		}
		var images []v1.Image
		for _, platform := range r.platformsOf(c) {
			img, err := c.Program.Build(ctx, r.source, platform.Architecture, c.Version)
			if err != nil {
				return err
			}
			images = append(images, img)
		}
		if len(images) == 0 {
			return errors.New("images are for Linux: add a platform such as linux/amd64")
		}
		if err := use(c, tag, images); err != nil {
			return err
		}
	}
	return nil
}

func (r *Release) platformsOf(c Component) (platforms []v1.Platform) {
	for _, platform := range r.platforms {
		if c.Name == plugin || (c.HasImage() && platform.OS == "linux") {
			platforms = append(platforms, platform)
		}
	}
	return platforms
}
