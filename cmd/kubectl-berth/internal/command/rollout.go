package command

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/rollout"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

func (s *session) rollout() *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error { return s.listWaiting(cmd.Context()) }
	cmd := s.withAllNamespaces(&cobra.Command{
		Use: "rollout", Short: "List and release waiting templates, and promote or abort canaries", Args: cobra.NoArgs, RunE: list,
	})
	var force, all bool
	release := s.withAllNamespaces(s.decision("release", "released", "Let a waiting pod template roll out, which restarts the pods", kinds.Serving, &all, rollout.Release))
	release.Flags().BoolVar(&all, "all", false, "Release every template that waits")
	promote := s.decision("promote", "promoted", "Give a canary all the traffic", []kinds.Kind{kinds.Service}, new(bool),
		func(ctx context.Context, c client.Client, obj cluster.Object) error {
			return rollout.Promote(ctx, c, obj, force)
		})
	promote.Flags().BoolVar(&force, "force", false, "Promote a canary that is not ready")
	cmd.AddCommand(
		s.withAllNamespaces(&cobra.Command{Use: "list", Short: "List the waiting templates and the canaries", Args: cobra.NoArgs, RunE: list}),
		release, promote,
		s.decision("abort", "aborted", "Give the stable revision all the traffic again", []kinds.Kind{kinds.Service}, new(bool), rollout.Abort),
	)
	return cmd
}

func (s *session) listWaiting(ctx context.Context) error {
	c, namespace, err := s.connect(reads)
	if err != nil {
		return err
	}
	all, err := c.Resources(ctx, namespace, kinds.Serving...)
	if err != nil {
		return err
	}
	list := rollout.Find(all)
	s.show(list, func(w terminal.Writer) {
		if len(list.Items) == 0 {
			s.nothing("No template or canary waits", namespace)
		} else {
			list.Print(w)
		}
	})
	return nil
}

// decision returns a command that does act to the named resource or, if *all, to each that holds a template.
func (s *session) decision(verb, done, summary string, among []kinds.Kind, all *bool, act func(context.Context, client.Client, cluster.Object) error) *cobra.Command {
	var dryRun string
	cmd := &cobra.Command{Use: verb + " [KIND/]NAME", Short: summary, ValidArgsFunction: s.completeNames(among...)}
	cmd.Flags().StringVar(&dryRun, "dry-run", "none", "With no value, client or server: have the API server check the change, and store nothing")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case !slices.Contains([]string{"none", "client", "server"}, dryRun):
			return errors.New("--dry-run: use none, client or server")
		case *all && len(args) > 0:
			return errors.New("give a name or --all, and not both")
		case *all:
			return nil
		}
		return oneName(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, resources, err := s.subjects(cmd.Context(), args, among)
		if err != nil {
			return err
		}
		writer := c.Client
		if dryRun != "none" {
			writer, done = client.NewDryRunClient(writer), done+" (dry run)"
		}
		var errs []error
		resources = slices.DeleteFunc(resources, func(obj cluster.Object) bool {
			errs = append(errs, act(cmd.Context(), writer, obj))
			return errs[len(errs)-1] != nil
		})
		s.show(cluster.ListOf(resources), func(w terminal.Writer) {
			for _, obj := range resources {
				w.Line(terminal.Plain, "%s %s", cluster.Ref(obj), done)
			}
		})
		return errors.Join(errs...)
	}
	return cmd
}

// subjects returns the named resource or, with no name, each that holds a template.
func (s *session) subjects(ctx context.Context, args []string, among []kinds.Kind) (*cluster.Cluster, []cluster.Object, error) {
	if len(args) > 0 {
		c, obj, err := s.find(ctx, writes, args, among...)
		return c, []cluster.Object{obj}, err
	}
	c, namespace, err := s.connect(writes)
	if err != nil {
		return nil, nil, err
	}
	all, err := c.Resources(ctx, namespace, among...)
	if all = slices.DeleteFunc(all, func(obj cluster.Object) bool { return !rollout.HoldsTemplate(obj) }); err == nil && len(all) == 0 {
		s.nothing("No template waits", namespace)
	}
	return c, all, err
}
