// Package storagetest has the fixtures that the storage tests share.
package storagetest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/tree"
)

// Files maps relative paths to contents. A symbolic link reads "-> target".
type Files map[string]string

// Names returns the paths in order.
func (f Files) Names() []string { return slices.Sorted(maps.Keys(f)) }

// Read returns every file under dir, hidden ones included, but for the records of downloads.
func Read(t testing.TB, dir string) Files {
	t.Helper()
	files := Files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == tree.RecordName {
			return err
		}
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			files[name] = "-> " + target
			return nil
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

// Write puts the files into a new folder, which it returns.
func Write(t testing.TB, files Files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

// Require fails unless dir holds exactly the wanted files.
func Require(t testing.TB, want Files, dir string) {
	t.Helper()
	got := Read(t, dir)
	require.Equal(t, want.Names(), got.Names())
	for name := range want {
		require.True(t, want[name] == got[name], "%s: want %.40q (%d bytes), got %.40q (%d bytes)",
			name, want[name], len(want[name]), got[name], len(got[name]))
	}
}

// Random returns size bytes that depend only on seed.
func Random(seed string, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(content)
	return string(content)
}

// Member is an entry of a tar. The content of a link is its target.
type Member struct {
	Type          byte
	Name, Content string
}

// Tar returns an archive of the members, which only their owner may read.
func Tar(t testing.TB, members ...Member) string {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range members {
		header := &tar.Header{Typeflag: m.Type, Name: m.Name, Mode: 0o600, Linkname: m.Content}
		if m.Type == 0 {
			header.Linkname, header.Size = "", int64(len(m.Content))
		}
		require.NoError(t, w.WriteHeader(header))
		_, err := io.WriteString(w, m.Content[:header.Size])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.String()
}

// Zip returns an archive of the files.
func Zip(t testing.TB, files Files) string {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range files.Names() {
		member, err := w.Create(name)
		require.NoError(t, err)
		_, err = io.WriteString(member, files[name])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.String()
}

// Gzip compresses content.
func Gzip(t testing.TB, content string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}
