package image

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Conda returns an image of a conda environment, with its programs on PATH. The environment keeps
// its path, because its scripts name their interpreter by it. Files whose names match a pattern in
// omit are left out.
func Conda(prefix string, omit ...string) (v1.Image, error) {
	files, err := baseFiles()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(files.addEnvironment(prefix), files.addDynamic("bash"), files.addGlibc()); err != nil {
		return nil, fmt.Errorf("packing the conda environment %s: %w", prefix, err)
	}
	for _, pattern := range omit {
		maps.DeleteFunc(files, func(name string, _ entry) bool {
			matches, _ := path.Match(pattern, path.Base(name)) // a broken pattern omits nothing
			return matches
		})
	}
	return assemble(files, runtime.GOARCH, v1.Config{Env: []string{"PATH=" + filepath.Join(prefix, "bin")}})
}

func (f filesystem) addEnvironment(prefix string) error {
	unusedAtRunTime := []string{"conda-meta", "include", "man", "tests"}
	return filepath.WalkDir(prefix, func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && slices.Contains(unusedAtRunTime, d.Name()):
			return fs.SkipDir
		case d.IsDir() || filepath.Ext(name) == ".a":
			return nil
		case d.Type() == fs.ModeSymlink:
			target, err := os.Readlink(name)
			f.addLink(name, target)
			return err
		default:
			return f.addFile(name, name)
		}
	})
}

// addGlibc adds this machine's C library, the one thing that conda-forge expects of the system.
func (f filesystem) addGlibc() error {
	loader, err := dynamicLoader("/bin/sh")
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(loader)
	if err != nil {
		return err
	}
	errs := []error{f.addFile(loader, resolved)}
	for _, name := range []string{"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1"} {
		library := filepath.Join(filepath.Dir(resolved), name)
		errs = append(errs, f.addFile(library, library))
	}
	return errors.Join(errs...)
}

// WithShell returns an image of a static program, with this machine's bash and what a launch script calls.
func WithShell(program string) (v1.Image, error) {
	files, err := baseFiles()
	if err != nil {
		return nil, err
	}
	errs := []error{files.addFile(path.Join(binDir, filepath.Base(program)), program)}
	for _, name := range []string{"bash", "getent", "sleep"} {
		errs = append(errs, files.addDynamic(name))
	}
	if err := errors.Join(append(errs, files.addGlibc())...); err != nil {
		return nil, err
	}
	return assemble(files, runtime.GOARCH, v1.Config{Env: []string{"PATH=/bin:" + binDir}})
}

var library = regexp.MustCompile(`=> (/\S+)`)

// addDynamic adds one of this machine's programs to /bin, with the libraries that it loads.
func (f filesystem) addDynamic(name string) error {
	program, err := exec.LookPath(name)
	if err != nil {
		return err
	}
	loaded, err := exec.Command("ldd", program).Output()
	errs := []error{err, f.addFile("/bin/"+name, program)}
	for _, match := range library.FindAllStringSubmatch(string(loaded), -1) {
		errs = append(errs, f.addFile(match[1], match[1]))
	}
	return errors.Join(errs...)
}

func dynamicLoader(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", fmt.Errorf("looking for glibc: %w", err)
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", fmt.Errorf("looking for glibc: %s names no dynamic loader", program)
}
