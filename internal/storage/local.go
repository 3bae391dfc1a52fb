package storage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/storage/archive"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// modelMount is where a multi-model server gets its models later, from the puller.
const modelMount = "/mnt/models"

// local links the destination to files that are on this machine already.
func (d *download) local(ctx context.Context) (Result, error) {
	path, err := filepath.Abs(d.address.path)
	if err != nil {
		return Result{}, err
	}
	targets, err := d.localTargets(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(strings.TrimSpace(d.Source), modelMount):
		return Result{}, nil
	case errors.Is(err, fs.ErrNotExist):
		return Result{}, fault.New(fault.NotFound, "no such file or folder; a remote source needs a scheme such as s3://")
	case errors.Is(err, fs.ErrPermission):
		return Result{}, fault.New(fault.Denied, "access denied: %w", err)
	case err != nil:
		return Result{}, err
	}
	if format := packing(targets[0]); len(targets) == 1 && format != "" {
		return d.staged(ctx, func(ctx context.Context) (Result, error) {
			return d.unpack(ctx, format, targets[0], archive.Keep, Result{})
		})
	}
	if tree.Resolve(filepath.Dir(targets[0])) == tree.Resolve(d.Dest) { // The files are in place, on a volume that may be read-only.
		if d.Key != nil {
			return Result{}, fault.New(fault.Invalid, "files are not decrypted in their source's folder; give another destination")
		}
		return Result{Files: len(targets)}, nil
	}
	return d.staged(ctx, func(ctx context.Context) (Result, error) { return Result{Files: len(targets)}, d.link(ctx, targets) })
}

// link publishes a link to each target, unless someone else's file has its name.
func (d *download) link(ctx context.Context, targets []string) error {
	installed, err := d.destination().Installed()
	version := tree.Version{Dir: d.stage.Path("links")}
	if err := cmp.Or(err, os.Mkdir(version.Dir, tree.DirMode)); err != nil {
		return err
	}
	replaced := map[string]bool{}
	for path := range installed {
		top, _, _ := strings.Cut(path, "/")
		replaced[top] = true
	}
	for _, target := range targets {
		name := filepath.Base(target)
		_, absent := os.Lstat(filepath.Join(d.Dest, name))
		present, _ := os.Readlink(filepath.Join(d.Dest, name)) // It is empty unless there is a link.
		switch staged := filepath.Join(version.Dir, name); {
		case absent == nil && present != target && !replaced[name]:
			d.notice("%s has a %s of its own, which stays in place of the source's", d.Dest, name)
		case d.Key != nil:
			err = linkFiles(ctx, target, staged, []string{tree.Resolve(d.Dest), tree.Resolve(filepath.Dir(target))})
		case present == target:
			version.Kept = append(version.Kept, name)
		default:
			err = os.Symlink(target, staged)
		}
		if err != nil {
			return err
		}
	}
	return d.publish(ctx, version)
}

// linkFiles links to each file under target by itself, so that a plaintext can take the place of one
// without a write to the source. It leaves out the folders in visiting, which would lead round in a circle.
func linkFiles(ctx context.Context, target, name string, visiting []string) error {
	if info, err := os.Stat(target); err != nil || !info.IsDir() {
		return os.Symlink(target, name)
	}
	folder := tree.Resolve(target)
	if slices.Contains(visiting, folder) {
		return nil
	}
	entries, err := os.ReadDir(target)
	if errors.Is(err, fs.ErrPermission) { // such as lost+found
		return os.Symlink(target, name)
	}
	err = cmp.Or(err, context.Cause(ctx), os.Mkdir(name, tree.DirMode))
	for _, entry := range entries {
		if err != nil {
			break
		}
		err = linkFiles(ctx, filepath.Join(target, entry.Name()), filepath.Join(name, entry.Name()), append(visiting, folder))
	}
	return err
}

// localTargets returns path if it is a file, and else its visible entries.
func (d *download) localTargets(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") })
	if len(entries) == 0 {
		return nil, fault.New(fault.NotFound, "the folder is empty")
	}
	var targets []string
	for _, entry := range entries {
		if d.client.filter.Keep(entry.Name()) {
			targets = append(targets, filepath.Join(path, entry.Name()))
		}
	}
	if len(targets) == 0 {
		return nil, filteredOut(len(entries))
	}
	return targets, nil
}
