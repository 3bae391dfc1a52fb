package checkout

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/berth-serving/berth/e2e/internal/command"
)

// Module is the folder of a copy of another project's Go module. A module whose go.mod has replace
// directives can be built only from inside.
type Module string

// CopyModule copies a module, given as path@version, to the cache unless it is there.
func CopyModule(ctx context.Context, module string) (Module, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "modules", strings.ReplaceAll(module, "/", "_"))
	if _, err := os.Stat(dir); err == nil {
		return Module(dir), nil
	}
	source, err := download(ctx, os.TempDir(), module) // outside the checkout, so that no go.sum changes
	if err != nil {
		return "", err
	}
	// An interrupted copy must not pass for a whole one.
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.CopyFS(partial, os.DirFS(source)); err != nil {
		return "", err
	}
	return Module(dir), os.Rename(partial, dir)
}

// download returns the folder of a module, as seen from dir.
func download(ctx context.Context, dir, module string) (string, error) {
	text, err := command.Output(goCommand(ctx, dir, "mod", "download", "-json", module))
	if err != nil {
		return "", err
	}
	var downloaded struct{ Dir string }
	err = json.Unmarshal([]byte(text), &downloaded)
	return downloaded.Dir, err
}

// Path returns the absolute form of a slash-separated path within the module.
func (m Module) Path(relative string) string { return Checkout(m).Path(relative) }

// Dependency returns the folder of a module that this one requires, or its own.
func (m Module) Dependency(ctx context.Context, module string) (string, error) {
	return command.Output(goCommand(ctx, string(m), "list", "-m", "-f", "{{.Dir}}", module))
}

// BuildBeside is Build with the checkout's versions of the dependencies that they share, which are
// already compiled. Each of replacements is the text of a replace directive.
func (m Module) BuildBeside(ctx context.Context, c Checkout, dir, name, arch string, replacements ...string) (string, error) {
	work := "go " + strings.TrimPrefix(runtime.Version(), "go") + "\n"
	for _, module := range []string{string(m), string(c), c.Path("apis")} {
		work += fmt.Sprintf("use %q\n", module)
	}
	for _, replacement := range replacements {
		work += "replace " + replacement + "\n"
	}
	if err := os.WriteFile(m.Path("go.work"), []byte(work), 0o644); err != nil {
		return "", err
	}
	program := m.Path("bin/linux-" + arch + "/" + name)
	cmd := buildCommand(ctx, m.Path(dir), program, arch, "-ldflags", "-s -w")
	cmd.Env = append(cmd.Env, "GOWORK="+m.Path("go.work"))
	return program, command.Run(cmd)
}

// Build compiles the main package in dir into a static Linux program and returns its path. It does
// not optimize: compiling takes far longer than any test runs the program.
func (m Module) Build(ctx context.Context, dir, arch string) (string, error) {
	program := m.Path("bin/linux-" + arch + "/" + filepath.Base(dir))
	return program, command.Run(buildCommand(ctx, m.Path(dir), program, arch, "-gcflags", "all=-N -l -dwarf=false", "-ldflags", "-s -w"))
}
