//go:build linux

package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// enterRoot fills the working directory with a host's files and mounts, and makes it the root. With a root
// of its own, each node has its own hostPath volumes and writes nothing to the machine's /var or /run.
func enterRoot(spec Spec) error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	// First of all, so that nothing below reaches the machine's own mounts.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	// pivot_root wants a mount point.
	if err := bind(root, root); err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	for _, step := range []func(Spec) error{writeSkeleton, mountFilesystems, mountShared, shieldSysctls} {
		if err := step(spec); err != nil {
			return err
		}
	}
	return pivot()
}

func writeSkeleton(spec Spec) error {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // Never fails.
	errs := []error{
		os.MkdirAll("etc", 0o755),
		os.MkdirAll("tmp", 0o755),
		os.Symlink("../run", "var/run"),
		os.WriteFile("etc/machine-id", fmt.Appendf(nil, "%x\n", id), 0o644),
		os.WriteFile("etc/hosts", fmt.Appendf(nil, "127.0.0.1 localhost %s\n", spec.Name), 0o644),
		os.WriteFile("etc/resolv.conf", nil, 0o644),
	}
	for _, dir := range []string{"bin", "sbin", "lib", "lib64"} {
		errs = append(errs, os.Symlink("usr/"+dir, dir))
	}
	for _, file := range []string{"etc/os-release", "etc/passwd", "etc/group"} {
		errs = append(errs, copyFile(file, "/"+file))
	}
	return errors.Join(errs...)
}

func mountFilesystems(Spec) error {
	type filesystem struct {
		kind, dir, options string
		flags              uintptr
	}
	filesystems := []filesystem{
		{kind: "proc", dir: "proc"},
		{kind: "tmpfs", dir: "run"},
		{kind: "sysfs", dir: "sys", flags: unix.MS_RDONLY},
		{kind: "tmpfs", dir: "." + cgroupRoot},
	}
	for _, hierarchy := range hierarchies {
		options := hierarchy
		if strings.HasPrefix(hierarchy, "name=") {
			options = "none," + hierarchy
		}
		filesystems = append(filesystems, filesystem{kind: "cgroup", dir: "." + hierarchyDir(hierarchy), options: options})
	}
	for _, f := range filesystems {
		if err := os.MkdirAll(f.dir, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(f.kind, f.dir, f.kind, f.flags, f.options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", f.kind, f.dir, err)
		}
	}
	return nil
}

func mountShared(spec Spec) error {
	errs := []error{os.MkdirAll("dev", 0o755), bind("/dev", "dev")}
	for dir, source := range spec.Mounts {
		errs = append(errs, os.MkdirAll("."+dir, 0o755), bindReadOnly(source, "."+dir))
	}
	return errors.Join(errs...)
}

// shieldSysctls keeps the host from changing settings that no namespace separates from the machine's.
func shieldSysctls(spec Spec) error {
	var errs []error
	for _, dir := range []string{"proc/sys/fs", "proc/sys/kernel", "proc/sys/vm"} {
		errs = append(errs, bindReadOnly(dir, dir))
	}
	for name, value := range spec.FakeSysctls {
		fake := filepath.Join("run", "sysctl."+strings.ReplaceAll(name, "/", "."))
		errs = append(errs, os.WriteFile(fake, []byte(value+"\n"), 0o644), bind(fake, filepath.Join("proc/sys", name)))
	}
	return errors.Join(errs...)
}

func pivot() error {
	// This stacks the old root on the new one, from where it can be detached. See pivot_root(2).
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("changing the root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detaching the old root: %w", err)
	}
	// Mount propagation between the kubelet and containers needs this.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""); err != nil {
		return fmt.Errorf("sharing mounts: %w", err)
	}
	return os.Chdir("/")
}

func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", source, target, err)
	}
	return nil
}

func bindReadOnly(source, target string) error {
	if err := bind(source, target); err != nil {
		return err
	}
	if err := unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""); err != nil {
		return fmt.Errorf("making %s read-only: %w", target, err)
	}
	return nil
}

func copyFile(target, source string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return os.WriteFile(target, content, 0o644)
}
