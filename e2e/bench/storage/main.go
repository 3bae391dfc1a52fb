// Storage times bin/storage-initializer beside s5cmd, against one SeaweedFS on
// loopback, and beside oras, against one registry. docs/performance.md explains the figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// workload is a folder of equal files.
type workload struct {
	name  string
	files int
	size  int64
}

var (
	timed = []workload{{"4x512MiB", 4, 512 * mib}, {"1x2GiB", 1, 2 * gib}, {"2000x16KiB", 2000, 16 * kib}}
	tiny  = workload{"1x1KiB", 1, kib}
	// large is measured for memory alone: a sharded model, and ten times the above.
	large = []workload{{"16x1GiB", 16, gib}, {"40x512MiB", 40, 512 * mib}, {"1x20GiB", 1, 20 * gib}, {"20000x16KiB", 20000, 16 * kib}}
)

func main() {
	b := &bench{}
	flag.StringVar(&b.initializer, "initializer", "../bin/storage-initializer", "program to measure")
	flag.StringVar(&b.tool, "tool", "../hack/tool.sh", "script that fetches the servers and the other programs")
	flag.IntVar(&b.rounds, "rounds", 5, "runs of each program, of which the median counts")
	fast := flag.String("dir", ramDisk(), "folder with 7 GiB free for the timed runs")
	roomy := flag.String("large-dir", os.TempDir(), "folder with 21 GiB free for the memory runs")
	only := flag.String("only", "", "regular expression for the workloads to run")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, *fast, *roomy, *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// ramDisk keeps the disk's write-back out of the timings where it can.
func ramDisk() string {
	if _, err := os.Stat("/dev/shm"); err == nil {
		return "/dev/shm"
	}
	return os.TempDir()
}

func (b *bench) run(ctx context.Context, fast, roomy, only string) error {
	selected, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if b.rounds < 1 {
		return fmt.Errorf("-rounds is %d; it must be at least 1", b.rounds)
	}
	if b.s5cmd, err = b.fetch(ctx, "s5cmd", "conda", "s5cmd", "s5cmd=2.3.0"); err != nil {
		return err
	}
	if b.weed, err = b.fetch(ctx, "weed", "conda", "seaweedfs", "seaweedfs=4.18"); err != nil {
		return err
	}
	load, _ := os.ReadFile("/proc/loadavg") // Only Linux has it.
	fmt.Printf("%d cores, load average %.14s, medians of %d\n", runtime.NumCPU(), strings.TrimSpace(string(load)), b.rounds)
	for _, part := range []struct {
		workloads []workload
		parent    string
		run       func(context.Context, workload, string) error
	}{{append(timed, tiny), fast, b.compare}, {artifacts, fast, b.compareWithORAS}, {large, roomy, b.measureMemory}} {
		for _, w := range part.workloads {
			if !selected.MatchString(w.name) {
				continue
			}
			if err := inTempDir(part.parent, func(dir string) error { return part.run(ctx, w, dir) }); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	return nil
}

func inTempDir(parent string, do func(dir string) error) error {
	dir, err := os.MkdirTemp(parent, "berth-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return do(dir)
}
