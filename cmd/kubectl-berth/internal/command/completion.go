package command

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

// completeFrom offers the names that list finds. It has a timeout, so that the shell does not hang if the
// cluster is unreachable.
func (s *session) completeFrom(list func(ctx context.Context, c *cluster.Cluster, namespace, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		s.overrides.Timeout = (3 * time.Second).String()
		if c, namespace, err := s.connect(reads); err == nil {
			names = slices.DeleteFunc(list(cmd.Context(), c, namespace, typed), func(name string) bool { return !strings.HasPrefix(name, typed) })
		}
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) completeNames(among ...kinds.Kind) cobra.CompletionFunc {
	return s.completeFrom(func(ctx context.Context, c *cluster.Cluster, namespace, typed string) (names []string) {
		prefix, from := "", among
		if name, _, qualified := strings.Cut(typed, "/"); qualified {
			kind, _ := kinds.Named(name)
			prefix, from = name+"/", slices.DeleteFunc(slices.Clone(among), func(k kinds.Kind) bool { return k != kind })
		}
		if len(from) == 0 {
			return nil
		}
		all, _ := c.Resources(ctx, namespace, from...) // An error leaves nothing to offer.
		for _, obj := range all {
			if prefix != "" || cluster.KindOf(obj).Reports {
				names = append(names, prefix+obj.GetName())
			}
		}
		return names
	})
}

func (s *session) completeKeys() cobra.CompletionFunc {
	return s.completeFrom(func(ctx context.Context, c *cluster.Cluster, namespace, _ string) (names []string) {
		all, _ := c.All(ctx, cluster.APIKeys, client.InNamespace(namespace)) // An error leaves nothing to offer.
		for _, key := range all {
			names = append(names, key.GetName())
		}
		return names
	})
}

func (s *session) completeFlags(root *cobra.Command) {
	for flag, complete := range map[string]cobra.CompletionFunc{
		"output": cobra.FixedCompletions([]string{string(asJSON), string(asYAML)}, cobra.ShellCompDirectiveNoFileComp),
		"context": func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			if config, err := s.rules.Load(); err == nil {
				names = slices.Sorted(maps.Keys(config.Contexts))
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		"namespace": s.completeFrom(func(ctx context.Context, c *cluster.Cluster, _, _ string) (names []string) {
			all, _ := c.All(ctx, corev1.SchemeGroupVersion.WithKind("Namespace"))
			for _, namespace := range all {
				names = append(names, namespace.GetName())
			}
			return names
		}),
	} {
		cobra.CheckErr(root.RegisterFlagCompletionFunc(flag, complete))
	}
}
