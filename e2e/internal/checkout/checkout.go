// Package checkout finds the source tree, and builds and fetches programs the way its Makefile does.
package checkout

import (
	"context"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"

	"github.com/berth-serving/berth/e2e/internal/command"
)

const versionVariable = "github.com/berth-serving/berth/internal/version.Version"

// Checkout is the root folder of Berth's source.
type Checkout string

// Find walks up from the working directory to the folder that holds go.work.
func Find() (Checkout, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return Checkout(dir), nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("no go.work here or above: run this from inside a checkout of Berth")
		}
		dir = filepath.Dir(dir)
	}
}

// CacheDir agrees with hack/tool.sh. Being outside the checkout, what it holds survives `git clean`.
func CacheDir() (string, error) {
	if dir := os.Getenv("BERTH_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Abs(filepath.Join(dir, "berth"))
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".cache", "berth"), err
}

// Path returns the absolute form of a slash-separated path within the checkout.
func (c Checkout) Path(relative string) string {
	return filepath.Join(string(c), filepath.FromSlash(relative))
}

// Helm returns the path of the helm program.
func (c Checkout) Helm(ctx context.Context) (string, error) {
	return command.Output(exec.CommandContext(ctx, c.Path("hack/tool.sh"), "helm"))
}

// Conda returns the prefix of a cached conda-forge environment.
func (c Checkout) Conda(ctx context.Context, name string, specs ...string) (string, error) {
	args := append([]string{"conda", name}, specs...)
	return command.Output(exec.CommandContext(ctx, c.Path("hack/tool.sh"), args...))
}

// ModuleDir returns the folder of a module that e2e depends on, downloading it if need be.
func (c Checkout) ModuleDir(ctx context.Context, module string) (string, error) {
	return download(ctx, c.Path("e2e"), module)
}

// Build compiles the main package in dir into a static Linux program and returns its path.
// The path is the same each time, which lets Go skip linking a program that has not changed.
func (c Checkout) Build(ctx context.Context, dir, arch, version string) (string, error) {
	return c.BuildFor(ctx, dir, "linux", arch, version)
}

// BuildFor is Build for any operating system.
func (c Checkout) BuildFor(ctx context.Context, dir, system, arch, version string) (string, error) {
	program := c.Path(path.Join(".cache", system+"-"+arch, url.PathEscape(version), path.Base(dir)))
	cmd := buildCommand(ctx, c.Path(dir), program, arch, "-ldflags", "-s -w -X "+versionVariable+"="+version)
	cmd.Env = append(cmd.Env, "GOOS="+system)
	return program, command.Run(cmd)
}

// BuildPlugin compiles kubectl-berth for this machine, and returns its path.
func (c Checkout) BuildPlugin(ctx context.Context) (string, error) {
	return c.BuildFor(ctx, "cmd/kubectl-berth", runtime.GOOS, runtime.GOARCH, "dev")
}

func buildCommand(ctx context.Context, dir, program, arch string, flags ...string) *exec.Cmd {
	cmd := goCommand(ctx, dir, append([]string{"build", "-trimpath", "-buildvcs=false", "-o", program}, flags...)...)
	cmd.Env = append(cmd.Env, "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	return cmd
}

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	return cmd
}
