package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/bundle"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

func (s *session) bundle() *cobra.Command {
	return s.withAllNamespaces(&cobra.Command{
		Use:   "bundle [FILE]",
		Short: "Write one archive for a bug report, with no secret and no prompt in it",
		Long: "Writes a zip file with the namespace's resources, their workloads and Events, and the settings and logs of Berth's own programs.\n" +
			"It reads no Secret and no model's log. It omits the values of variables, arguments and samples, and messages that may quote a server.",
		Example: "  kubectl berth bundle -n team-a\n  kubectl berth bundle -A report.zip",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.writeBundle(cmd.Context(), append(args, time.Now().UTC().Format("berth-20060102-150405.zip"))[0])
		},
	})
}

func (s *session) writeBundle(ctx context.Context, name string) error {
	c, namespace, err := s.connect(reads)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it, or name another file", name)
	} else if err != nil {
		return err
	}
	summary, err := bundle.Write(ctx, file, c, namespace, s.home)
	if err := cmp.Or(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	s.show(summary, func(w terminal.Writer) {
		for _, missing := range summary.Missing {
			s.warn("The archive lacks " + missing)
		}
		w.Line(terminal.Plain, "Wrote %s. It has the names of your objects, images and models' locations.", name)
	})
	return nil
}
