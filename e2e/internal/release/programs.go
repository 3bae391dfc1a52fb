package release

import (
	"context"
	"errors"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func (d *dist) programs(ctx context.Context) error {
	for _, c := range d.Components {
		for _, platform := range d.platformsOf(c) {
			if err := d.program(ctx, c, platform); err != nil {
				return err
			}
		}
	}
	return nil
}

// program writes a component's program and its SBOM, and for the plugin also the archive that krew installs.
func (d *dist) program(ctx context.Context, c Component, platform v1.Platform) error {
	built, err := d.source.BuildFor(ctx, string(c.Program), platform.OS, platform.Architecture, c.Version)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	sbom, err := sbomOf(c, program)
	if err != nil {
		return err
	}
	stem := strings.Join([]string{c.Name, c.Version, platform.OS, platform.Architecture}, "-")
	err = errors.Join(os.WriteFile(d.add(executable(stem, platform)), program, 0o755), os.WriteFile(d.add(stem+".cdx.json"), sbom, 0o644))
	if err != nil || c.Name != plugin {
		return err
	}
	return d.krewArchive(c, platform, stem+".zip", program)
}

func executable(name string, platform v1.Platform) string {
	if platform.OS == "windows" {
		return name + ".exe"
	}
	return name
}
