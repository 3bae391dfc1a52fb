// Router measures bin/router and bin/sidecar with wrk, against nginx on loopback. With -memory it
// measures their peak memory under large bodies. docs/performance.md explains the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/berth-serving/berth/e2e/internal/process"
)

const (
	minShare       = 0.08
	maxAddedMedian = 300 * time.Microsecond
)

type bench struct {
	router, sidecar string
	rounds          int
	duration        time.Duration
	memory          bool
	only            string
	// dir holds the files of nginx and wrk.
	dir string
}

func main() {
	b := &bench{}
	flag.StringVar(&b.router, "router", "../bin/router", "router to measure, or nothing")
	flag.StringVar(&b.sidecar, "sidecar", "../bin/sidecar", "sidecar to measure, or nothing")
	flag.IntVar(&b.rounds, "rounds", 5, "runs of each measurement, of which the median counts")
	flag.DurationVar(&b.duration, "duration", 5*time.Second, "length of a run, in whole seconds")
	flag.BoolVar(&b.memory, "memory", false, "measure peak memory under large bodies, in place of speed")
	flag.StringVar(&b.only, "only", "", "with -memory, a regular expression for the programs to measure")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context) (err error) {
	if b.memory {
		return b.measureMemory(ctx)
	}
	if b.rounds < 1 || b.duration < time.Second {
		return errors.New("-rounds must be at least 1, and -duration at least 1s")
	}
	for _, program := range []string{"wrk", "nginx"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w; on Debian, run apt-get install wrk nginx-light", err)
		}
	}
	if b.dir, err = os.MkdirTemp("", "berth-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	nginx, err := b.startNginx(ctx)
	if err != nil {
		return err
	}
	defer nginx.stop()

	load, _ := os.ReadFile("/proc/loadavg") // Only Linux has it.
	fmt.Printf("%d cores, load average %.14s, medians of %d runs of %s\n", runtime.NumCPU(), load, b.rounds, b.duration)
	if b.router != "" {
		err = b.measureRouter(ctx, nginx)
	}
	if b.sidecar != "" && err == nil {
		err = b.measureSidecar(ctx, nginx)
	}
	return err
}

func (b *bench) measureRouter(ctx context.Context, nginx *server) error {
	graph := fmt.Sprintf(`{"nodes":{"root":{"routerType":"Sequence","steps":[{"serviceUrl":%q},{"serviceUrl":%[1]q,"data":"$response"}]}}}`, nginx.url())
	router, err := start(ctx, func(port string) *exec.Cmd {
		return exec.Command(b.router, "--host=127.0.0.1", "--port", port, "--metrics-port=0", "--drain-period=0", "--graph-json", graph)
	})
	if err != nil {
		return err
	}
	defer router.stop()
	direct, routed, err := b.compare(ctx, 32, nginx, router)
	if err != nil {
		return err
	}
	printTable("Two-step Sequence, wrk -t1 -c32", direct, "router", routed)
	share, peak := routed.rate/direct.rate, router.peakMemory()
	verdict(share >= minShare, "%.1f%% of the direct rate, target %.0f%%", 100*share, 100*minShare)
	fmt.Printf("         peak memory: %.1f MiB\n", float64(peak)/(1<<20))
	return nil
}

func (b *bench) measureSidecar(ctx context.Context, nginx *server) error {
	metricsPort, err := process.FreePort()
	if err != nil {
		return err
	}
	sidecar, err := start(ctx, func(port string) *exec.Cmd {
		cmd := exec.Command(b.sidecar, "--host=127.0.0.1", "--port", port, "--metrics-port", metricsPort, "--drain-period=0",
			"--component-port", nginx.port, "--log-url", nginx.url(), "--enable-batcher")
		cmd.Env = append(cmd.Environ(), "SERVING_READINESS_PROBE=")
		return cmd
	})
	if err != nil {
		return err
	}
	defer sidecar.stop()
	direct, logged, err := b.compare(ctx, 1, nginx, sidecar)
	if err != nil {
		return err
	}
	printTable("Requests and replies logged, wrk -t1 -c1", direct, "sidecar", logged)
	added := logged.median - direct.median
	verdict(added <= maxAddedMedian, "adds %s at the median, target %s", added, maxAddedMedian)
	if err := printMetrics(ctx, metricsPort, "berth_logger_events_total"); err != nil {
		return err
	}
	time.Sleep(b.duration) // The runtime returns memory after the load.
	before := sidecar.cpu()
	time.Sleep(2 * b.duration)
	idle := sidecar.cpu() - before
	verdict(idle < 2*b.duration/10000, "%s of CPU in %s idle, target under 0.01%%; peak memory %.1f MiB",
		idle, 2*b.duration, float64(sidecar.peakMemory())/(1<<20))
	return nil
}

func printTable(title string, direct sample, name string, proxied sample) {
	fmt.Printf("\n%-44s %10s %9s %9s %13s\n", title, "requests/s", "median", "p99", "CPU a request")
	fmt.Printf("  %-42s %10.0f %9s %9s\n", "nginx directly", direct.rate, direct.median, direct.p99)
	fmt.Printf("  %-42s %10.0f %9s %9s %13s\n", name, proxied.rate, proxied.median, proxied.p99, proxied.cpu.Round(time.Microsecond))
}

func verdict(met bool, format string, args ...any) {
	word := "MISSED"
	if met {
		word = "met"
	}
	fmt.Printf("  %-6s %s\n", word, fmt.Sprintf(format, args...))
}
