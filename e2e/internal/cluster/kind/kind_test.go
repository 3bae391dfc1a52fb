package kind

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/e2e/internal/image"
)

// fakeDocker puts a script first on PATH that records its calls in the returned folder. It shows
// what kind asks of Docker, not that a cluster comes up.
func fakeDocker(t *testing.T, cases string) string {
	t.Helper()
	dir := t.TempDir()
	script := "#!/bin/sh\ncd \"$(dirname \"$0\")\"\necho \"$*\" >>calls\ncase \"$*\" in\n" + cases + "\nesac\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "docker"), []byte(script), 0o755))
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	return dir
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return content
}

func newProvider(t *testing.T) *Provider {
	return &Provider{Name: "berth-test", Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
}

func TestCheckNeedsAnEngine(t *testing.T) {
	fakeDocker(t, `version) exit 1 ;;`)
	require.ErrorContains(t, Check(t.Context()), "no Docker engine answers")
	fakeDocker(t, "")
	require.NoError(t, Check(t.Context()))
}

func TestKindAcceptsTheConfiguration(t *testing.T) {
	docker := fakeDocker(t, `
		"info --format"*json*) echo '{"MemoryLimit": true, "PidsLimit": true, "CPUShares": true}' ;;
		"network ls"*) echo 0123 ;;
		"network inspect"*) echo '[{"Id": "0123"}]' ;;
		run*) # kind returns at the first failure, and a later call would race with the folder's removal.
			while [ -e calls ] && [ "$(grep -c '^run ' calls)" -lt 3 ]; do sleep 0.01; done
			echo "out of memory" >&2; exit 1 ;;`)

	err := newProvider(t).Up(t.Context())
	require.ErrorContains(t, err, "out of memory", "Docker's own words reach the user")
	require.Regexp(t, `(?m)^run --name berth-test-(control-plane|worker2?) .*kindest/node`, string(read(t, docker, "calls")))
}

func TestLoadSendsEachNodeAnArchive(t *testing.T) {
	docker := fakeDocker(t, `
		ps*) printf 'one\ntwo\n' ;;
		inspect*) echo worker ;;
		*"config dump") printf 'version = 2\n[plugins."io.containerd.grpc.v1.cri".containerd]\nsnapshotter = "overlayfs"\n' ;;
		*"images import"*) cat >"$4.tar" ;;`)
	img, err := image.Static(filepath.Join(docker, "docker"), "amd64")
	require.NoError(t, err)
	want, err := img.ConfigName()
	require.NoError(t, err)
	tag, err := name.NewTag("localhost/server:1")
	require.NoError(t, err)

	require.NoError(t, newProvider(t).Load(t.Context(), tag, img))

	for _, node := range []string{"one", "two"} {
		archive := read(t, docker, node+".tar")
		loaded, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, &tag)
		require.NoError(t, err)
		got, err := loaded.ConfigName()
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestDownRemovesOnlyItsOwnNodes(t *testing.T) {
	docker := fakeDocker(t, `ps*"cluster=berth-test "*) printf 'one\ntwo\n' ;;`)
	require.NoError(t, newProvider(t).Down(t.Context()))
	require.Contains(t, string(read(t, docker, "calls")), "\nrm -f -v one two\n")
}
