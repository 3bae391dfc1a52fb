package main

import (
	"context"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/progress"
	"github.com/berth-serving/berth/e2e/internal/release"
)

func imagesCommand() *cobra.Command {
	var opts release.Options
	var dir string
	var push bool
	cmd := releaseCommand("images", "Write or push the images of Berth's programs", &opts, func(ctx context.Context, r *release.Release) error {
		if push {
			return r.PushImages(ctx)
		}
		return r.WriteImages(ctx, dir)
	})
	cmd.Flags().StringVar(&opts.Tag, "tag", "", "tag of the images, and version that the programs report (default each component's own)")
	cmd.Flags().StringSliceVar(&opts.Platforms, "arch", []string{runtime.GOARCH}, "processors to build for, as in GOARCH")
	cmd.Flags().StringVar(&dir, "out", "dist/images", "folder for the archives")
	cmd.Flags().BoolVar(&push, "push", false, "push to --repository, and write no archive")
	return cmd
}

func distCommand() *cobra.Command {
	var opts release.Options
	var dir string
	var push bool
	cmd := releaseCommand("dist", "Write programs, images, chart packages and manifests, with SBOMs and checksums", &opts, func(ctx context.Context, r *release.Release) error {
		if err := r.WriteDist(ctx, dir); err != nil || !push {
			return err
		}
		if err := r.PushImages(ctx); err != nil { // A chart must not appear before the images that it names.
			return err
		}
		return r.PushCharts(ctx, dir)
	})
	cmd.Flags().StringSliceVar(&opts.Platforms, "platforms", []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"},
		"platforms to build for; only kubectl-berth is built for other systems than Linux")
	cmd.Flags().BoolVar(&push, "push", false, "also push the images and charts to --repository")
	cmd.Flags().StringVar(&dir, "out", "dist", "folder for the files")
	return cmd
}

func releaseCommand(use, short string, opts *release.Options, run func(context.Context, *release.Release) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			source, err := checkout.Find()
			if err != nil {
				return err
			}
			r, err := release.New(source, *opts, progress.To(os.Stdout))
			if err != nil {
				return err
			}
			return run(cmd.Context(), r)
		},
	}
	cmd.Flags().StringVar(&opts.Registry, "repository", release.DefaultRegistry, "what comes before each image's name")
	cmd.Flags().StringSliceVar(&opts.Components, "components", nil, "keys of versions.yaml (default all)")
	return cmd
}
