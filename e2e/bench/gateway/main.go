// Gateway measures llm-gateway against its targets, and exits 1 if it misses one. All runs on loopback:
// the real program, a real API server, and engines for which the benchmark writes the Pods and the offer.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

const allParts = "latency,rate,streams,prefixes,fleet"

var parts = map[string]func(*bench, context.Context) error{
	"latency": (*bench).latency, "rate": (*bench).rate, "streams": (*bench).streams, "prefixes": (*bench).prefixes, "fleet": (*bench).fleet,
}

type bench struct {
	// program is the gateway to measure.
	program  string
	rounds   int
	duration time.Duration
	seed     uint64

	// rig is nil until a part needs it.
	rig    *rig
	table  *tabwriter.Writer
	missed int
}

func main() {
	b := &bench{table: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	chosen := flag.String("parts", allParts, "what to measure")
	flag.StringVar(&b.program, "gateway", "", "gateway to measure, in place of a build of the checkout")
	flag.IntVar(&b.rounds, "rounds", 5, "turns that each server gets for latency and rate")
	flag.DurationVar(&b.duration, "duration", time.Second, "length of a turn")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the conversations")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, strings.Fields(strings.ReplaceAll(*chosen, ",", " ")))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, chosen []string) (err error) {
	if len(chosen) == 0 || slices.ContainsFunc(chosen, func(name string) bool { return parts[name] == nil }) {
		return fmt.Errorf("-parts takes some of %s", strings.Join(slices.Sorted(maps.Keys(parts)), ", "))
	} else if b.rounds < 1 || b.duration <= 0 {
		return errors.New("-rounds and -duration must be positive")
	}
	load, _ := os.ReadFile("/proc/loadavg") // Only Linux has it.
	fmt.Printf("%d cores, load average %.14s\n", runtime.NumCPU(), load)
	for _, name := range chosen {
		fmt.Fprintln(os.Stderr, "Measuring", name)
		err = parts[name](b, ctx)
		if b.rig != nil {
			b.rig.stopPrograms()
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
			break
		}
	}
	if b.rig != nil {
		err = b.rig.close(err)
	}
	if err = errors.Join(err, b.table.Flush()); err == nil && b.missed > 0 {
		return fmt.Errorf("targets missed: %d", b.missed)
	}
	return err
}

func (b *bench) heading(format string, args ...any) {
	fmt.Fprintf(b.table, "\t\t\n%s\t\t\n", fmt.Sprintf(format, args...))
}

// note adds a figure that has no target.
func (b *bench) note(name, format string, args ...any) {
	fmt.Fprintf(b.table, "  %s\t%s\t\n", name, fmt.Sprintf(format, args...))
}

// atMost and atLeast add a figure beside its target. The format is for both.
func (b *bench) atMost(name, format string, value, most float64) {
	b.judge(name, fmt.Sprintf(format, value), "at most "+fmt.Sprintf(format, most), value <= most)
}

func (b *bench) atLeast(name, format string, value, least float64) {
	b.judge(name, fmt.Sprintf(format, value), "at least "+fmt.Sprintf(format, least), value >= least)
}

func (b *bench) judge(name, figure, target string, met bool) {
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", b.missed+1
	}
	fmt.Fprintf(b.table, "  %s\t%s\t%s: %s\n", name, figure, target, verdict)
}
