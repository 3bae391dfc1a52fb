package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/document"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/preview"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// withFiles gives cmd the flag -f, and has it run with the documents.
func (s *session) withFiles(cmd *cobra.Command, run func(context.Context, []document.Document) error) *cobra.Command {
	var files []string
	cmd.Flags().StringSliceVarP(&files, "filename", "f", nil, "A file or folder of manifests, or - for standard input")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(files) == 0 || len(args) > 0 {
			return errors.New("give each file, folder or - with -f")
		}
		docs, err := document.Load(files, s.in)
		if err = cmp.Or(err, s.checkNamespaces(docs)); err != nil {
			return err
		}
		return run(cmd.Context(), docs)
	}
	return cmd
}

// checkNamespaces refuses a document whose namespace differs from -n, as kubectl apply does. Berth's
// settings and presets are exempt, because they live in the managers' namespace.
func (s *session) checkNamespaces(docs []document.Document) (err error) {
	asked := s.overrides.Context.Namespace
	for _, doc := range docs {
		if own := doc.GetNamespace(); asked != "" && own != "" && own != asked && own != s.home {
			err = errors.Join(err, doc.Locate(fmt.Errorf("metadata.namespace is %q, but -n says %q; leave one out", own, asked)))
		}
	}
	return err
}

func (s *session) liveSnapshot(ctx context.Context) (_ *dryrun.Snapshot, namespace string, _ error) {
	c, namespace, err := s.connect(reads)
	if err != nil {
		return nil, "", err
	}
	snapshot, err := dryrun.Live(ctx, c, s.home)
	return snapshot, namespace, err
}

func (s *session) render() *cobra.Command {
	var live bool
	var groups []string
	cmd := &cobra.Command{
		Use:   "render -f FILE",
		Short: "Print the children that the controllers would create",
		Long: "Admits and plans the resources as the managers would, and prints the children and the choice of runtime or presets.\n" +
			"It needs no cluster: runtimes, configs, credentials and settings come from the files, over those that Berth ships.",
		Example: "  kubectl berth render -f iris.yaml\n  kustomize build . | kubectl berth render -f - -o json",
	}
	cmd.Flags().BoolVar(&live, "live", false, "Start from the cluster's runtimes, settings and objects instead")
	cmd.Flags().StringSliceVar(&groups, "api-group", nil, "Take a rare API group to be present, such as route.openshift.io")
	cmd.MarkFlagsMutuallyExclusive("live", "api-group")
	return s.withFiles(cmd, func(ctx context.Context, docs []document.Document) (err error) {
		var snapshot *dryrun.Snapshot
		namespace := cmp.Or(s.overrides.Context.Namespace, "default")
		if live {
			snapshot, namespace, err = s.liveSnapshot(ctx)
		} else {
			snapshot, err = dryrun.Fresh(s.home, groups)
		}
		if err != nil {
			return err
		}
		rendering, err := preview.Render(ctx, snapshot, docs, namespace)
		if rendering == nil {
			return err
		}
		s.warn(rendering.Warnings...)
		if err != nil || s.format != "" {
			rendering.Explain(s.err)
		}
		if err == nil {
			s.show(rendering.List(), rendering.Print)
		}
		return err
	})
}

func (s *session) diff() *cobra.Command {
	var brief bool
	cmd := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what an edit would change, and whether pods would restart",
		Long: "Shows how applying the files would change each resource's children. It only reads the cluster.\n" +
			"It exits with 1 if there is a difference.",
		Example: "  kubectl berth diff -f iris.yaml\n  kubectl berth diff -f runtime.yaml --brief",
	}
	cmd.Flags().BoolVar(&brief, "brief", false, "Print only what happens to each resource")
	return s.withFiles(cmd, func(ctx context.Context, docs []document.Document) error {
		snapshot, namespace, err := s.liveSnapshot(ctx)
		if err != nil {
			return err
		}
		difference, err := preview.Diff(ctx, snapshot, docs, namespace)
		if err != nil {
			return err
		}
		s.warn(difference.Warnings...)
		s.show(difference, func(w terminal.Writer) { difference.Print(w, brief) })
		return verdict(len(difference.Effects) == 0)
	})
}
