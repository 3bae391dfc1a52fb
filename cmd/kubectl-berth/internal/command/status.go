package command

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/status"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

func (s *session) status() *cobra.Command {
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "status [[KIND/]NAME]",
		Short: "Show a resource down to its pods, with the root cause first",
		Long: "Shows a resource down to its pods, with the root cause, its log lines and the next thing to try.\n" +
			"With no name it lists all resources. It exits with 1 if the named one is not ready and at rest.",
		Example:           "  kubectl berth status iris\n  kubectl berth status llmisvc/qwen --watch --timeout 20m\n  kubectl berth status -A",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: s.completeNames(kinds.All...),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && watch:
				return errors.New("--watch needs the name of a resource")
			case len(args) == 0:
				return s.overview(cmd.Context())
			}
			return within(cmd.Context(), timeout, func(ctx context.Context) error { return s.inspect(ctx, args, watch) })
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Show each change until the resource is ready and at rest")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "Give up after this long, such as 10m. 0 means never")
	return s.withAllNamespaces(cmd)
}

func (s *session) overview(ctx context.Context) error {
	c, namespace, err := s.connect(reads)
	if err != nil {
		return err
	}
	all, err := c.Resources(ctx, namespace, slices.DeleteFunc(slices.Clone(kinds.All), func(k kinds.Kind) bool { return !k.Reports })...)
	if err != nil {
		return err
	}
	list := status.Overview(all)
	s.show(list, func(w terminal.Writer) {
		if len(all) == 0 {
			s.nothing("No resources found", namespace)
		} else {
			list.Print(w, s.allNamespaces)
		}
	})
	return nil
}

func (s *session) inspect(ctx context.Context, args []string, watch bool) error {
	c, obj, err := s.find(ctx, reads, args, kinds.All...)
	if err != nil {
		return err
	}
	var report *status.Report
	if inspector := status.NewInspector(c, s.home); watch {
		report, err = inspector.Watch(ctx, obj, frames[*status.Report](s), func(err error) { s.warn(err.Error() + "; trying again") })
	} else if report, err = inspector.Inspect(ctx, obj); err == nil {
		s.show(report, report.Print)
	}
	if err != nil {
		return err
	}
	return verdict(report.Cause == nil)
}

// frames returns a function that prints a report. On a terminal it replaces the previous report, and
// elsewhere it follows it.
func frames[Report interface{ Print(terminal.Writer) }](s *session) func(Report) {
	first := true
	return func(report Report) {
		switch {
		case s.format == "" && s.out.Interactive:
			s.out.Clear()
		case s.format != asJSON && !first:
			s.out.Join("---")
		}
		first = false
		s.show(report, report.Print)
	}
}
