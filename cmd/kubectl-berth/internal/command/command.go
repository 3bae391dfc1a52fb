// Package command is the plugin's command line.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/predict"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
	"github.com/berth-serving/berth/internal/version"
)

// The exit codes are those of kubectl diff.
const (
	exitYes = iota
	exitNo
	exitError
)

// errNo makes a command fail without a message, because its output has already said what is not ready or differs.
var errNo = errors.New("the answer is no")

// A session is what all commands share.
type session struct {
	in       io.Reader
	out, err terminal.Writer

	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
	// home is the namespace in which the managers are expected.
	home          string
	allNamespaces bool
	format        format
}

// Run carries out a command line, and returns the exit code.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	s := &session{in: in, out: terminal.New(out), err: terminal.New(errOut), rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	root := s.root()
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	root.SetOut(out)
	root.SetErr(errOut)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitYes
	} else if errors.Is(err, errNo) {
		return exitNo
	}
	for line := range strings.Lines(err.Error()) {
		s.err.Join(s.err.Paint(terminal.Red, "error: "), s.err.Paint(terminal.Plain, strings.TrimSpace(line)))
	}
	if errors.As(err, new(predict.Refusal)) || errors.Is(err, errTimeout) {
		return exitNo
	}
	return exitError
}

func (s *session) root() *cobra.Command {
	root := &cobra.Command{
		Use: "kubectl-berth", Short: "Explain, preview and call the models that Berth serves", Version: version.Version,
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl berth"},
		SilenceUsage: true, SilenceErrors: true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&s.rules.ExplicitPath, "kubeconfig", "", "Path to the kubeconfig file to use")
	clientcmd.BindOverrideFlags(&s.overrides, flags, clientcmd.RecommendedConfigOverrideFlags(""))
	flags.StringVar(&s.home, "berth-namespace", "kserve", "The namespace of Berth's managers, where they cannot be found")
	flags.VarP(&s.format, "output", "o", "Output format: json or yaml")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(s.status(), s.render(), s.diff(), s.predict(), s.rollout(), s.key(), s.usage(), s.cache(), s.top(), s.doctor(), s.bundle())
	s.completeFlags(root)
	return root
}

func (s *session) withAllNamespaces(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	return cmd
}

// Whether a command may change the cluster.
const (
	reads  = false
	writes = true
)

// connect returns the cluster and the namespace, which is empty for all.
func (s *session) connect(mayWrite bool) (_ *cluster.Cluster, namespace string, _ error) {
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(s.rules, &s.overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	} else if err == nil && !s.allNamespaces {
		namespace, _, err = kubeconfig.Namespace()
	}
	if err != nil {
		return nil, "", err
	}
	config.UserAgent, config.WarningHandler = "kubectl-berth/"+version.Version, rest.NewWarningWriter(s.err, rest.WarningWriterOptions{Deduplicate: true})
	if !mayWrite {
		config = cluster.ReadOnly(config)
	}
	c, err := cluster.Connect(config)
	return c, namespace, err
}

// connectToGateway is connect for a command that needs one of the gateway's kinds.
func (s *session) connectToGateway(mayWrite bool, kind schema.GroupVersionKind) (_ *cluster.Cluster, namespace string, _ error) {
	c, namespace, err := s.connect(mayWrite)
	if err != nil {
		return nil, "", err
	}
	return c, namespace, c.NeedGateway(kind)
}

// ref joins kubectl's two ways to name an object: KIND/NAME and KIND NAME.
func (s *session) ref(args []string) (string, error) {
	if s.allNamespaces {
		return "", errors.New("a resource cannot be found by name across all namespaces; use -n")
	}
	return strings.TrimSpace(strings.Join(args, "/")), nil
}

// find connects, and returns the resource that args name.
func (s *session) find(ctx context.Context, mayWrite bool, args []string, among ...kinds.Kind) (*cluster.Cluster, cluster.Object, error) {
	ref, err := s.ref(args)
	if err != nil {
		return nil, nil, err
	}
	c, namespace, err := s.connect(mayWrite)
	if err != nil {
		return nil, nil, err
	}
	obj, err := c.Find(ctx, namespace, ref, among...)
	return c, obj, err
}

// oneName accepts NAME, KIND/NAME and KIND NAME.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) < 1 || len(args) > 2 {
		return fmt.Errorf("name one resource, as NAME or KIND/NAME; see %s --help", cmd.CommandPath())
	}
	return nil
}

var errTimeout = errors.New("timed out")

// within calls run with a timeout, or with none if that is 0. If the time runs out or the user interrupts,
// the error says so instead of naming the request that was cut off.
func within(ctx context.Context, timeout time.Duration, run func(context.Context) error) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w after %s", errTimeout, timeout))
		defer cancel()
	}
	if err := run(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
