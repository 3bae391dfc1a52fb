// Scale measures the managers in bin/ against a real etcd and kube-apiserver on loopback.
// docs/performance.md explains the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/cluster"
	"github.com/berth-serving/berth/e2e/internal/command"
)

type bench struct {
	source checkout.Checkout
	// bin holds the managers, and assets holds Kubernetes and etcd.
	bin, assets string
	// profiles is a folder for the managers' profiles, or empty.
	profiles string

	// memoryLimit is in MiB.
	memoryLimit int

	services, llmServices int
	soakTime              time.Duration
	seed                  uint64

	table
}

func main() {
	b := &bench{}
	flag.StringVar(&b.bin, "bin", "../bin", "folder with the managers")
	flag.IntVar(&b.services, "services", 3000, "InferenceServices of the large run, or 0 for none; the small run has a tenth")
	flag.IntVar(&b.llmServices, "llm-services", 1000, "the same for LLMInferenceServices")
	flag.IntVar(&b.memoryLimit, "memory-limit", maxMemory, "container limit in MiB from which the managers get GOMEMLIMIT, as in their charts, or 0 for none")
	flag.DurationVar(&b.soakTime, "soak", 90*time.Second, "time of random edits and failures, or 0 for none")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the soak")
	flag.StringVar(&b.profiles, "profiles", "", "folder to write CPU and heap profiles to, which skews the figures")
	flag.Parse()

	ctx, stop := cluster.UntilInterrupted()
	err := b.run(ctx)
	stop()
	if err = errors.Join(err, b.print(os.Stdout)); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("this benchmark reads memory and CPU from Linux's /proc")
	} else if tooFew := func(n int) bool { return n != 0 && n < 10 }; tooFew(b.services) || tooFew(b.llmServices) {
		return errors.New("-services and -llm-services must be 0, or at least 10")
	}
	if b.source, err = checkout.Find(); err != nil {
		return err
	}
	if b.assets, err = command.Output(exec.CommandContext(ctx, b.source.Path("hack/tool.sh"), "envtest")); err != nil {
		return err
	}
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("%d cores, load average %.14s\n", runtime.NumCPU(), load)
	if err = b.compareSizes(ctx, inferenceServices, b.services); err == nil {
		err = b.compareSizes(ctx, llmServices, b.llmServices)
	}
	if err == nil && b.soakTime > 0 {
		err = b.withCluster(ctx, "the soak", []*kind{inferenceServices, llmServices}, b.soak)
	}
	return err
}
