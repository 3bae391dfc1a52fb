package command

import (
	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/doctor"
)

func (s *session) doctor() *cobra.Command {
	return s.withAllNamespaces(&cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and preview a takeover from KServe",
		Long: "Shows what is installed, what the resources in use lack, and what a takeover from KServe would change.\n" +
			"It only reads, and looks in every namespace unless -n names one. It exits with 1 if it finds a problem.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.allNamespaces = s.allNamespaces || s.overrides.Context.Namespace == ""
			c, namespace, err := s.connect(reads)
			if err != nil {
				return err
			}
			report, err := doctor.Check(cmd.Context(), c, namespace, s.home)
			if err != nil {
				return err
			}
			s.show(report, report.Print)
			return verdict(report.Healthy())
		},
	})
}
