package release

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/image"
)

// The files of a distribution that belong to no one component.
const (
	CRDsFile      = "crds.yaml"
	ManifestFile  = "berth.yaml"
	ChecksumsFile = "SHA256SUMS"
)

// ImageFile is the name of the component's image archive in a distribution.
func (c Component) ImageFile() string { return c.Name + "-" + c.Version + ".oci.tar" }

// ChartFile is the name of the component's chart package in a distribution.
func (c Component) ChartFile() string {
	return c.Name + "-" + strings.TrimPrefix(c.Version, "v") + ".tgz"
}

// dist is a folder, and the files that were written to it. It is flat, as a release page is.
type dist struct {
	*Release
	dir   string
	files []string
	// archives are the plugin's, for its krew manifest.
	archives []krewPlatform
}

// WriteDist saves everything that the components publish, with checksums.
func (r *Release) WriteDist(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	d := &dist{Release: r, dir: dir}
	for _, step := range []func(context.Context) error{d.charts, d.programs, d.krewManifest, d.images, d.checksums} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// add returns the path to write a file to.
func (d *dist) add(file string) string {
	d.files = append(d.files, file)
	d.report("Writing %s", filepath.Join(d.dir, file))
	return filepath.Join(d.dir, file)
}

func (r *Release) helm(ctx context.Context, args ...string) (string, error) {
	helm, err := r.source.Helm(ctx)
	if err != nil {
		return "", err
	}
	return command.Output(exec.CommandContext(ctx, helm, args...))
}

func (d *dist) charts(ctx context.Context) error {
	for _, c := range d.Components {
		if c.Chart == "" {
			continue
		}
		file := d.add(c.ChartFile())
		_, err := d.helm(ctx, "package", d.source.Path(c.Chart), "--destination", d.dir)
		if err == nil && c.Name == Umbrella {
			err = d.manifests(ctx, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// PushCharts sends the chart packages that WriteDist left in dir to the folder charts of the registry.
func (r *Release) PushCharts(ctx context.Context, dir string) error {
	repository, err := name.NewRepository(r.registry + "/charts")
	if err != nil {
		return err
	}
	for _, c := range r.Components {
		if c.Chart == "" {
			continue
		}
		// As for images, only a registry on this machine or a private address is reached without TLS.
		plain := "--plain-http=" + strconv.FormatBool(repository.Scheme() == "http")
		if _, err := r.helm(ctx, "push", filepath.Join(dir, c.ChartFile()), "oci://"+repository.Name(), plain); err != nil {
			return err
		}
		r.report("Pushed oci://%s/%s", repository, c.Name)
	}
	return nil
}

// manifests writes the CRDs apart, since kubectl cannot apply a kind together with its objects.
func (d *dist) manifests(ctx context.Context, umbrella string) error {
	const namespace = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: kserve\n"
	objects, err := d.helm(ctx, "template", Umbrella, umbrella, "--namespace", "kserve", "--no-hooks", "--set-literal", "global.imageRegistry="+d.registry)
	if err != nil {
		return err
	}
	if err := os.WriteFile(d.add(ManifestFile), []byte(namespace+objects+"\n"), 0o644); err != nil {
		return err
	}
	files, err := filepath.Glob(d.source.Path("config/crd/*.yaml"))
	if err != nil {
		return err
	}
	var crds []byte
	for _, file := range files {
		crd, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		crds = slices.Concat(crds, []byte("---\n"), bytes.TrimPrefix(crd, []byte("---\n")))
	}
	return os.WriteFile(d.add(CRDsFile), crds, 0o644)
}

func (d *dist) images(ctx context.Context) error {
	return d.eachImage(ctx, func(c Component, tag name.Tag, images []v1.Image) error {
		return image.WriteLayout(d.add(c.ImageFile()), tag, images...)
	})
}

// checksums writes what `sha256sum --check` reads.
func (d *dist) checksums(context.Context) error {
	var sums []byte
	for _, file := range slices.Sorted(slices.Values(d.files)) {
		content, err := os.ReadFile(filepath.Join(d.dir, file))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), file)
	}
	return os.WriteFile(d.add(ChecksumsFile), sums, 0o644)
}
