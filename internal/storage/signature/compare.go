package signature

import (
	"bytes"
	"context"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	// maxIgnored bounds the files that a signature leaves out. Otherwise a folder such as .git could
	// hold a whole other model.
	maxIgnored = 1 << 20
	maxHashers = 16
)

// compare fails unless each of the files is signed as it is, or ignored.
func (m *manifest) compare(ctx context.Context, files Files) error {
	paths := slices.Sorted(maps.Keys(files))
	if err := m.checkListed(paths, files); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxHashers))
	for _, path := range paths {
		for _, p := range m.pieces[path] {
			group.Go(func() error { return m.checkPiece(ctx, path, files[path], p) })
		}
	}
	return group.Wait()
}

// checkListed finds what needs no reading, so that it fails at once.
func (m *manifest) checkListed(paths []string, files Files) error {
	var ignored int64
	for _, path := range paths {
		switch size, pieces := files[path].Size, m.pieces[path]; {
		case len(pieces) > 0:
			if m.sharded && !covers(pieces, size) {
				return changed(path)
			}
		case path == FileName, m.sharded && size == 0: // An empty file has no shards to list.
		case !m.ignores(path):
			return refusal("the file %.200q is not listed in %s; remove it, or sign the model again", path, FileName)
		default:
			if ignored += size; ignored > maxIgnored {
				return refusal("the files that %s ignores, such as %.200q, have more than %s; remove them, or sign them too", FileName, path, tree.Size(maxIgnored))
			}
		}
	}
	return nil
}

func covers(pieces []piece, size int64) bool {
	var end int64
	for _, p := range pieces {
		if p.start != end {
			return false
		}
		end = p.end
	}
	return end == size
}

func (m *manifest) checkPiece(ctx context.Context, path string, file File, p piece) (err error) {
	if !m.sharded {
		p.end = file.Size
	}
	digest := file.SHA256
	if digest == nil || m.algorithm != "sha256" || p.end-p.start != file.Size {
		if digest, err = checksum.OfRange(ctx, hashes[m.algorithm](), file.Name, p.start, p.end-p.start); err != nil {
			return err
		}
	}
	if !bytes.Equal(digest, p.digest) {
		return changed(path)
	}
	return nil
}

func changed(path string) error {
	return refusal("the file %.200q has changed since it was signed; restore it, or sign the model again", path)
}
