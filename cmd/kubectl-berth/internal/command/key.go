package command

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/keys"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

func (s *session) key() *cobra.Command {
	cmd := s.withAllNamespaces(&cobra.Command{Use: "key", Short: "Create, list, rotate and revoke the gateway's keys", Args: cobra.NoArgs, RunE: s.listKeys})
	cmd.AddCommand(
		s.createKey(), s.rotateKey(), s.revokeKey(),
		s.withAllNamespaces(&cobra.Command{Use: "list", Short: "List the keys, with their state and limits", Args: cobra.NoArgs, RunE: s.listKeys}),
	)
	return cmd
}

func (s *session) createKey() *cobra.Command {
	var spec berthv1alpha1.APIKeySpec
	var life lifetime
	cmd := s.keyCommand("create", "Make a key, and print it once", func(cmd *cobra.Command, c client.Client, name client.ObjectKey) error {
		spec.ExpiresAt, spec.Models = life.end(time.Now()), slices.Compact(slices.Sorted(slices.Values(spec.Models)))
		key, err := keys.Create(cmd.Context(), c, name, spec)
		if err == nil {
			s.showKey(name, key, `Send it as "Authorization: Bearer KEY" or "x-api-key: KEY".`)
		}
		return err
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().Var(&life, "expires-in", "How long the key works, such as 12h or 90d (default for ever)")
	cmd.Flags().Var((*modelNames)(&spec.Models), "model", "A model that the key may call, as /v1/models names it. It may be repeated (default all)")
	for _, limit := range keys.LimitsOf(&spec.Limits) {
		cmd.Flags().Var(optionalCount{limit.Value}, limit.Flag, limit.Help+" (default no limit)")
	}
	return cmd
}

func (s *session) rotateKey() *cobra.Command {
	var grace span
	var life lifetime
	cmd := s.keyCommand("rotate", "Replace a key, and print the new one once", func(cmd *cobra.Command, c client.Client, name client.ObjectKey) error {
		now, hint := time.Now(), "The old key no longer works."
		key, err := keys.Rotate(cmd.Context(), c, name, keys.Rotation{Grace: time.Duration(grace), ExpiresAt: life.end(now)}, now)
		if grace > 0 {
			hint = "The old key works for at most " + grace.String() + " more."
		}
		if err == nil {
			s.showKey(name, key, hint)
		}
		return err
	})
	cmd.Flags().Var(&grace, "grace", "How long the old key goes on working, such as 1h or 7d (default 0, so it stops at once)")
	cmd.Flags().Var(&life, "expires-in", "How long the new key works (default as long as the old one would have)")
	return cmd
}

func (s *session) revokeKey() *cobra.Command {
	return s.keyCommand("revoke", "Have the gateway refuse a key", func(cmd *cobra.Command, c client.Client, name client.ObjectKey) error {
		err := keys.Revoke(cmd.Context(), c, name)
		if err == nil {
			s.show(keyResult{Namespace: name.Namespace, Name: name.Name}, func(w terminal.Writer) { w.Line(terminal.Plain, "apikey/%s revoked", name.Name) })
		}
		return err
	})
}

// keyCommand returns a command that does act to the named key.
func (s *session) keyCommand(verb, summary string, act func(*cobra.Command, client.Client, client.ObjectKey) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME", Short: summary, Args: oneKeyName, ValidArgsFunction: s.completeKeys(),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, namespace, err := s.connectToGateway(writes, cluster.APIKeys)
			if err != nil {
				return err
			}
			return act(cmd, c, client.ObjectKey{Namespace: namespace, Name: args[0]})
		},
	}
}

// oneKeyName does not repeat a wrong name, which may be a key that was pasted in its place.
func oneKeyName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || len(validation.IsDNS1123Subdomain(args[0])) > 0 {
		return fmt.Errorf("give the name of one key, in lower-case letters, digits, dashes and dots; see %s --help", cmd.CommandPath())
	}
	return nil
}

// A keyResult is what -o shows of a key that has been changed.
type keyResult struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key,omitempty"`
}

// showKey keeps standard output to the key alone, so that a script can capture it.
func (s *session) showKey(name client.ObjectKey, key, hint string) {
	s.show(keyResult{name.Namespace, name.Name, key}, func(w terminal.Writer) { w.Data(key + "\n") })
	s.err.Line(terminal.Plain, "Keep this key now: only its hash is stored, in APIKey %s.\n%s", name, hint)
}

func (s *session) listKeys(cmd *cobra.Command, _ []string) error {
	c, namespace, err := s.connectToGateway(reads, cluster.APIKeys)
	if err != nil {
		return err
	}
	all, err := cluster.AllAs[berthv1alpha1.APIKey](cmd.Context(), c, cluster.APIKeys, client.InNamespace(namespace))
	if err != nil {
		return err
	}
	list := keys.Describe(all, time.Now())
	s.show(list, func(w terminal.Writer) {
		if len(all) == 0 {
			s.nothing("There is no key", namespace)
		} else {
			list.Print(w)
		}
	})
	return nil
}
