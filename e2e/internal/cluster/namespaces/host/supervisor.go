//go:build linux

package host

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// restartDelay is short because daemons start in no order. One that exits because another is not up yet
// just tries again.
const restartDelay = 300 * time.Millisecond

// supervisor holds the command line of each running daemon by process id.
type supervisor map[int][]string

func (s supervisor) start(argv []string) error {
	output, err := os.OpenFile(filepath.Join("/var/log", argv[0]+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer output.Close()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	s[cmd.Process.Pid] = argv
	return cmd.Process.Release()
}

// run restarts daemons that exit, and reaps the orphans that process 1 inherits.
func (s supervisor) run() error {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("waiting for daemons: %w", err)
		}
		argv, isDaemon := s[pid]
		if !isDaemon {
			continue
		}
		delete(s, pid)
		log.Printf("%s exited with status %d", argv[0], status.ExitStatus())
		time.Sleep(restartDelay)
		if err := s.start(argv); err != nil {
			return err
		}
	}
}
