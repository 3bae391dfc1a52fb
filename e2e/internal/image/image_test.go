package image

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/e2e/internal/checkout"
)

type file struct {
	*tar.Header
	content []byte
}

func contents(t *testing.T, img v1.Image) map[string]file {
	t.Helper()
	flattened := mutate.Extract(img)
	defer flattened.Close()
	files := map[string]file{}
	for r := tar.NewReader(flattened); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		content, err := io.ReadAll(r)
		require.NoError(t, err)
		files["/"+header.Name] = file{header, content}
	}
}

func write(t *testing.T, path, content string, mode os.FileMode) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), mode))
	return path
}

func TestTagFollowsContentAlone(t *testing.T) {
	tagOf := func(content string, mode os.FileMode, modified time.Time) string {
		program := write(t, filepath.Join(t.TempDir(), "server"), content, mode)
		require.NoError(t, os.Chtimes(program, modified, modified))
		img, err := Static(program, "amd64")
		require.NoError(t, err)
		tag, err := ContentTag("localhost/server", img)
		require.NoError(t, err)
		require.Equal(t, "localhost/server", tag.Context().Name())
		return tag.String()
	}
	first := tagOf("one", 0o755, time.Now())
	require.Equal(t, first, tagOf("one", 0o700, time.Now().Add(-time.Hour)))
	require.NotEqual(t, first, tagOf("two", 0o755, time.Now()))
}

func TestAProgramsImageRunsItAsAUser(t *testing.T) {
	source := checkout.Checkout(t.TempDir())
	write(t, source.Path("go.mod"), "module example.com/toy\n", 0o644)
	write(t, source.Path("cmd/first/main.go"), "package main\n\nfunc main() {}\n", 0o644)
	t.Setenv("SSL_CERT_FILE", write(t, source.Path("ca.pem"), "certificates", 0o600))

	img, err := Program("cmd/first").Build(t.Context(), source, runtime.GOARCH, "dev")
	require.NoError(t, err)
	config, err := img.ConfigFile()
	require.NoError(t, err)
	require.Equal(t, "1000:1000", config.Config.User)
	require.Equal(t, []string{"/usr/local/bin/first"}, config.Config.Entrypoint)

	files := contents(t, img)
	binary := files[config.Config.Entrypoint[0]]
	require.EqualValues(t, 0o755, binary.Mode)
	require.EqualValues(t, 0o1777, files["/tmp"].Mode)
	require.EqualValues(t, 0o644, files[caBundle].Mode)
	require.Equal(t, "certificates", string(files[caBundle].content))

	_, err = dynamicLoader(write(t, source.Path("unpacked"), string(binary.content), 0o644))
	require.ErrorContains(t, err, "names no dynamic loader")
}
