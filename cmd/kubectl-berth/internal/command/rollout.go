package command

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/rollout"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

var withCanaries = []kinds.Kind{kinds.Service, kinds.LLMService}

func (s *session) rollout() *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error { return s.listWaiting(cmd.Context()) }
	cmd := s.withAllNamespaces(&cobra.Command{
		Use: "rollout", Short: "Follow and steer canaries, and release waiting templates", Args: cobra.NoArgs, RunE: list,
	})
	var force, all bool
	release := s.withAllNamespaces(s.decision("release", "released", "Let a waiting pod template roll out, which restarts the pods", kinds.Serving, &all, rollout.Release))
	release.Flags().BoolVar(&all, "all", false, "Release every template that waits")
	promote := s.decision("promote", "promoted", "Give a canary all the traffic", withCanaries, new(bool),
		func(ctx context.Context, c client.Client, obj cluster.Object) error {
			return rollout.Promote(ctx, c, obj, force)
		})
	promote.Flags().BoolVar(&force, "force", false, "Promote a canary that is not ready")
	cmd.AddCommand(
		s.withAllNamespaces(&cobra.Command{Use: "list", Short: "List the waiting templates and the canaries", Args: cobra.NoArgs, RunE: list}),
		s.rolloutStatus(), s.rolloutHistory(), release, promote,
		s.decision("approve", "approved", "Let a canary pass the step that waits for you", withCanaries, new(bool), rollout.Approve),
		s.decision("retry", "retried", "Give a canary that has failed another try", withCanaries, new(bool), rollout.Retry),
		s.decision("abort", "aborted", "Give the stable revision all the traffic again", withCanaries, new(bool), rollout.Abort),
	)
	return cmd
}

func (s *session) rolloutStatus() *cobra.Command {
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "status [KIND/]NAME", Short: "Follow a canary, with its figures beside the stable revision's", Args: oneName, ValidArgsFunction: s.completeNames(withCanaries...),
		Long: "Shows each change until the canary is promoted, is rolled back, or stays at its canaryTrafficPercent.\nIt exits with 1 if the canary was rolled back.",
		RunE: func(cmd *cobra.Command, args []string) error {
			return within(cmd.Context(), timeout, func(ctx context.Context) error {
				c, obj, err := s.find(ctx, reads, args, withCanaries...)
				if err != nil {
					return err
				}
				progress := rollout.ProgressOf(obj)
				if show := frames[rollout.Progress](s); !watch {
					show(progress)
				} else if progress, err = rollout.Follow(ctx, c, obj, show); err != nil {
					return err
				}
				return verdict(!progress.Failed())
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "Go on until the rollout has come to rest")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "Give up after this long, such as 10m. 0 means never")
	return cmd
}

func (s *session) rolloutHistory() *cobra.Command {
	return &cobra.Command{
		Use: "history [KIND/]NAME", Short: "Show how the last canaries ended, with the evidence", Args: oneName, ValidArgsFunction: s.completeNames(withCanaries...),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, obj, err := s.find(cmd.Context(), reads, args, withCanaries...)
			if err != nil {
				return err
			}
			history, err := rollout.HistoryOf(cmd.Context(), c, obj)
			if err != nil {
				return err
			}
			s.show(history, func(w terminal.Writer) {
				if history.Print(w); len(history.Items) == 0 {
					s.nothing("No canary of "+cluster.Ref(obj)+" has ended", "")
				}
			})
			return nil
		},
	}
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
