// Package program has what Berth's long-running programs in a cluster share: a command with a
// log, a version and a connection to the API server, and their metrics.
package program

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/berth-serving/berth/internal/version"
)

// Main runs cmd until it is signalled, and exits with 1 on an error.
func Main(cmd *cobra.Command) {
	if err := cmd.ExecuteContext(signals.SetupSignalHandler()); err != nil {
		os.Exit(1)
	}
}

// Command returns a command with the flags --kubeconfig, --zap-* and --version.
func Command(name, summary string, run func(context.Context, *rest.Config) error) *cobra.Command {
	logging := zap.Options{TimeEncoder: zapcore.RFC3339TimeEncoder, StacktraceLevel: zapcore.PanicLevel}
	cmd := &cobra.Command{
		Use: name, Short: summary, Version: version.Version, Args: cobra.NoArgs, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := zap.New(zap.UseFlagOptions(&logging))
			log.SetLogger(logger)
			klog.SetLogger(logger)
			cfg, err := config.GetConfig()
			if err != nil {
				return fmt.Errorf("finding the cluster: %w; run in a pod, or pass --kubeconfig", err)
			}
			logger.Info("Starting", "component", name, "version", version.Version)
			buildInfo.WithLabelValues(name, version.Version).Set(1)
			return run(cmd.Context(), cfg)
		},
	}
	standard := flag.NewFlagSet(name, flag.ContinueOnError)
	config.RegisterFlags(standard)
	logging.BindFlags(standard)
	cmd.Flags().AddGoFlagSet(standard)
	return cmd
}
