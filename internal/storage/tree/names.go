// Package tree puts files from an untrusted source into a folder: it vets their
// names, checks for room, and moves a finished tree into place.
package tree

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/storage/fault"
)

// StagePrefix starts the name of the folder that holds an unfinished download.
const StagePrefix = ".berth-partial-"

// Modes let a model server that runs as another user read everything.
const (
	DirMode  = 0o755
	FileMode = 0o644
	ExecMode = 0o755
)

// MaxFiles is the most files that one source or archive may have.
const MaxFiles = 1_000_000

const (
	maxPath    = 2048
	maxElement = 255
)

// CleanName returns the relative path at which a file of this name is stored,
// or "." for the folder itself. It refuses a name that leaves the folder.
func CleanName(name string) (string, error) {
	elements := strings.Split(name, "/")
	cleaned := path.Clean(name)
	switch {
	case path.IsAbs(name), slices.Contains(elements, ".."):
		return "", fault.New(fault.Unsafe, "the name %.200q leaves the destination", name)
	case len(name) > maxPath, slices.ContainsFunc(elements, func(e string) bool { return len(e) > maxElement }):
		return "", fault.New(fault.Unsafe, "the name %.60q... is too long for a file", name)
	case strings.ContainsRune(name, 0), strings.HasPrefix(cleaned, StagePrefix):
		return "", fault.New(fault.Unsafe, "the name %.200q is not allowed for a file", name)
	}
	return cleaned, nil
}

// cleanTarget checks that the target of a symbolic link, at the clean path name, stays inside the folder.
//
// A clean target has all its ".." first, and then only descends. The ".." pass through real folders, since
// no link is made below another. The rest passes through folders, or through links that passed this same
// check. So no chain of links leads outside.
func cleanTarget(name, target string) (string, error) {
	cleaned := path.Clean(target)
	reached := path.Join(path.Dir(name), cleaned)
	if target == "" || path.IsAbs(cleaned) || reached == ".." || strings.HasPrefix(reached, "../") {
		return "", fault.New(fault.Unsafe, "the link %.200q points to %.200q, outside the destination", name, target)
	}
	return cleaned, nil
}

// Resolve returns the absolute form of a path, without links as far as it exists.
func Resolve(name string) string {
	name, _ = filepath.Abs(name) // Without a working directory nothing can be done with the path anyway.
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(Resolve(parent), filepath.Base(name))
	}
	return name
}
