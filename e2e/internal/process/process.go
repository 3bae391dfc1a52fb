// Package process runs servers on loopback for the benchmarks, and reads what they cost from Linux's /proc.
package process

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// FreePort returns a loopback port that nothing listens on.
func FreePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// Kill ends a started program and waits for it.
func Kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // It may have ended already.
	_ = cmd.Wait()
}

// PeakMemory is the largest resident size so far, the program's own pages included.
func PeakMemory(cmd *exec.Cmd) (bytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // Only Linux has it.
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// CPU is the time that all threads have run, to the nanosecond.
func CPU(cmd *exec.Cmd) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", cmd.Process.Pid))
	for _, thread := range threads {
		var ran time.Duration
		stat, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(stat), &ran)
		total += ran
	}
	return total
}
