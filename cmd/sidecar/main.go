// The sidecar logs and batches a model server's requests, and loads its TrainedModels.
package main

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/dataplane/sidecar"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/logger"
	"github.com/berth-serving/berth/internal/dataplane/telemetry"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/version"
)

func main() {
	// The model server may run as another user.
	syscall.Umask(0o022)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if command(os.Args[1:], env.FromProcess(), run).ExecuteContext(ctx) != nil {
		os.Exit(1)
	}
}

func command(args []string, vars env.Vars, run func(context.Context, *flags, sidecar.Config) error) *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:          "sidecar",
		Short:        "Log and batch a model server's requests, and load its models; see docs/sidecar.md",
		Version:      version.Version,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := f.config(vars)
			if err != nil {
				return err
			}
			return run(cmd.Context(), &f, cfg)
		},
	}
	f.bind(cmd.Flags(), vars)
	cmd.SetArgs(joinSwitch(args, "--logger-tls-skip-verify"))
	return cmd
}

// joinSwitch turns "--name false", as KServe writes it, into "--name=false". A switch takes no separate value.
func joinSwitch(args []string, name string) []string {
	joined := []string{}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == name && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
			arg += "=" + args[i]
		}
		joined = append(joined, arg)
	}
	return joined
}

func run(ctx context.Context, f *flags, cfg sidecar.Config) error {
	listener, err := net.Listen("tcp", net.JoinHostPort(f.host, strconv.Itoa(int(f.port))))
	if err != nil {
		return err
	}
	cfg.Budget = httpbody.ContainerBudget(max(httpbody.DefaultBudget, logger.QueueShare*f.logger.QueueBytes))
	registry := telemetry.NewRegistry()
	cfg.Admin, cfg.Metrics, cfg.Log = http.NewServeMux(), registry, telemetry.NewLog()
	defer telemetry.Serve(f.host, int(f.metricsPort), cfg.Admin, registry, cfg.Log)()
	cfg.Log.Info("Serving", zap.String("version", version.Version), zap.Stringer("address", listener.Addr()),
		zap.Stringer("memoryForBodies", bytesize.Size(cfg.Budget.Size())))
	return sidecar.Run(ctx, listener, cfg)
}
