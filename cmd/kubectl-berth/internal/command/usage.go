package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/usage"
)

// usageFormats are more than the other commands have, so usage has an -o of its own.
var usageFormats = []string{"table", string(asCSV), string(asJSON), string(asYAML)}

const asCSV format = "csv"

type usageFlags struct {
	by                          []string
	since, until, month, output string
}

func (s *session) usage() *cobra.Command {
	var f usageFlags
	cmd := s.withAllNamespaces(&cobra.Command{
		Use: "usage", Short: "Add up the requests and tokens that passed through the gateway", Args: cobra.NoArgs,
		Long: "Adds up the gateway's UsageReports, by default those of this month. Days are in UTC, and both ends of a period count.",
		RunE: func(cmd *cobra.Command, _ []string) error { return s.showUsage(cmd.Context(), f) },
	})
	flags := cmd.Flags()
	flags.StringSliceVar(&f.by, "by", []string{string(usage.Namespace), string(usage.Key), string(usage.Model)}, "What to tell apart: any of namespace, key and model")
	flags.StringVar(&f.since, "since", "", "The first date or month, such as 2026-03-15 (default the month of --until)")
	flags.StringVar(&f.until, "until", "", "The last date or month (default today)")
	flags.StringVar(&f.month, "month", "", "One month, such as 2026-03")
	flags.StringVarP(&f.output, "output", "o", usageFormats[0], "Output format: table, csv, json or yaml")
	cmd.MarkFlagsMutuallyExclusive("month", "since")
	cmd.MarkFlagsMutuallyExclusive("month", "until")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(usageFormats, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (s *session) showUsage(ctx context.Context, f usageFlags) error {
	if !slices.Contains(usageFormats, f.output) {
		return fmt.Errorf("-o cannot be %q; use table, csv, json or yaml", f.output)
	}
	summary, namespace, err := s.sumUsage(ctx, f)
	if err != nil {
		return err
	}
	s.format = format(f.output)
	s.show(summary, func(w terminal.Writer) {
		switch {
		case s.format == asCSV:
			w.Data(summary.CSV())
		case len(summary.Rows) == 0:
			s.nothing("There is no usage from "+summary.Since+" to "+summary.Until, namespace)
		default:
			summary.Print(w)
		}
	})
	return nil
}

func (s *session) sumUsage(ctx context.Context, f usageFlags) (_ *usage.Summary, namespace string, _ error) {
	period, badPeriod := usage.ParsePeriod(cmp.Or(f.month, f.since), cmp.Or(f.month, f.until), time.Now())
	by, badDimension := usage.ParseDimensions(f.by, s.allNamespaces)
	if err := cmp.Or(badPeriod, badDimension); err != nil {
		return nil, "", err
	}
	c, namespace, err := s.connectToGateway(reads, cluster.UsageReports)
	if err != nil {
		return nil, "", err
	}
	reports, err := cluster.AllAs[berthv1alpha1.UsageReport](ctx, c, cluster.UsageReports, client.InNamespace(namespace))
	return usage.Sum(reports, period, by), namespace, err
}
