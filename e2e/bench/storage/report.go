package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

func printTable(w workload, contenders []*contender) {
	fmt.Printf("\n%-26s %9s %9s %9s %9s %11s %11s\n", w.name, "time", "best", "CPU", "other CPU", "server CPU", "peak memory")
	for _, c := range contenders {
		s := summarize(c.samples)
		best := slices.MinFunc(c.samples, func(a, b sample) int { return cmp.Compare(a.wall, b.wall) })
		fmt.Printf("  %-24s %7.3f s %7.3f s %7.3f s %7.2f s", c.name, s.wall.Seconds(), best.wall.Seconds(), s.cpu.Seconds(), s.otherCPU.Seconds())
		if s.memory > 0 {
			fmt.Printf(" %9.2f s %7d MiB", s.serverCPU.Seconds(), s.memory/mib)
		}
		fmt.Println()
	}
}

// printVerdicts holds the download that checks only sizes to the targets, and shows what checksums add.
func printVerdicts(w workload, s5cmd, plain, verified sample) {
	ratio := func(s sample) float64 { return s.wall.Seconds() / s5cmd.wall.Seconds() }
	if w == tiny {
		verdict(plain.wall <= maxTinyTime, "whole process: %s, target %s", plain.wall.Round(100*time.Microsecond), maxTinyTime)
	} else {
		verdict(ratio(plain) <= maxPlainRatio, "sizes only: %.2f x s5cmd, target %.1f", ratio(plain), maxPlainRatio)
	}
	printMemory(plain.memory)
	fmt.Printf("         with MD5: %s, %.2f x s5cmd, %d MiB\n", verified.wall.Round(100*time.Microsecond), ratio(verified), verified.memory/mib)
}

func printMemory(peak int64) {
	verdict(peak <= maxMemory, "peak memory: %d MiB, target %d", peak/mib, maxMemory/mib)
}

func verdict(met bool, format string, args ...any) {
	word := "MISSED"
	if met {
		word = "met"
	}
	fmt.Printf("  %-6s %s\n", word, fmt.Sprintf(format, args...))
}
