package release_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/release"
)

// toy is a checkout of three programs that print their version.
func toy(t *testing.T) checkout.Checkout {
	const program = "package main\n\nimport \"github.com/berth-serving/berth/internal/version\"\n\nfunc main() { println(version.Version) }\n"
	source := checkout.Checkout(t.TempDir())
	for file, content := range map[string]string{
		"go.mod":                      "module github.com/berth-serving/berth\n",
		"LICENSE":                     "Use it.\n",
		"versions.yaml":               "first: v1.2.3\nserver: v4.5.6\nkubectl-berth: v7.8.9\n",
		"internal/version/version.go": "package version\n\nvar Version string\n",
		"cmd/first/main.go":           program,
		"cmd/kubectl-berth/main.go":   program,
		"e2e/examples/server/main.go": program,
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(source.Path(file)), 0o755))
		require.NoError(t, os.WriteFile(source.Path(file), []byte(content), 0o644))
	}
	return source
}

func plan(t *testing.T, opts release.Options) *release.Release {
	r, err := release.New(toy(t), opts, t.Logf)
	require.NoError(t, err)
	return r
}

func requireBuild(t *testing.T, img v1.Image, arch, version string) {
	t.Helper()
	config, err := img.ConfigFile()
	require.NoError(t, err)
	require.Equal(t, "linux/"+arch, config.Platform().String())
	files, err := io.ReadAll(mutate.Extract(img))
	require.NoError(t, err)
	require.True(t, bytes.Contains(files, []byte(version)), "the version is stamped in")
}

func TestImagesAreWrittenUnderOneTag(t *testing.T) {
	out := filepath.Join(t.TempDir(), "images")
	opts := release.Options{Registry: " registry.example.com/team/", Tag: "v0.0.1-test", Platforms: []string{runtime.GOARCH}}
	require.NoError(t, plan(t, opts).WriteImages(t.Context(), out))
	for _, program := range []string{"first", "server"} {
		tag, err := name.NewTag("registry.example.com/team/" + program + ":" + opts.Tag)
		require.NoError(t, err)
		img, err := tarball.ImageFromPath(filepath.Join(out, program+".tar"), &tag)
		require.NoError(t, err)
		requireBuild(t, img, runtime.GOARCH, opts.Tag)
	}
	require.NoFileExists(t, filepath.Join(out, "kubectl-berth.tar"))

	opts.Tag = "not a tag"
	require.ErrorContains(t, plan(t, opts).WriteImages(t.Context(), out), "naming the image of first")
}

func TestOneComponentIsPushedForEachPlatform(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	team := server.Listener.Addr().String() + "/team"
	opts := release.Options{Registry: team, Components: []string{"first"}, Platforms: []string{"linux/amd64, arm64", "darwin/arm64"}}
	require.NoError(t, plan(t, opts).PushImages(t.Context()))

	tag, err := name.NewTag(team + "/first:v1.2.3")
	require.NoError(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		img, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		require.NoError(t, err)
		requireBuild(t, img, arch, "v1.2.3")
	}
	repositories, err := remote.Catalog(t.Context(), tag.Registry)
	require.NoError(t, err)
	require.Equal(t, []string{"team/first"}, repositories)
}

func TestADistributionIsSummedAndReproducible(t *testing.T) {
	write := func() (dir, sums string) {
		dir = t.TempDir()
		opts := release.Options{Components: []string{"first kubectl-berth"}, Platforms: []string{"amd64,arm64"}}
		require.NoError(t, plan(t, opts).WriteDist(t.Context(), dir))
		content, err := os.ReadFile(filepath.Join(dir, release.ChecksumsFile))
		require.NoError(t, err)
		return dir, string(content)
	}
	dir, sums := write()
	var want strings.Builder
	for _, file := range strings.Fields(`first-v1.2.3-linux-amd64 first-v1.2.3-linux-amd64.cdx.json first-v1.2.3-linux-arm64 first-v1.2.3-linux-arm64.cdx.json
		first-v1.2.3.oci.tar krew-berth.yaml
		kubectl-berth-v7.8.9-linux-amd64 kubectl-berth-v7.8.9-linux-amd64.cdx.json kubectl-berth-v7.8.9-linux-amd64.zip
		kubectl-berth-v7.8.9-linux-arm64 kubectl-berth-v7.8.9-linux-arm64.cdx.json kubectl-berth-v7.8.9-linux-arm64.zip`) {
		content, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		fmt.Fprintf(&want, "%x  %s\n", sha256.Sum256(content), file)
	}
	require.Equal(t, want.String(), sums)
	_, again := write()
	require.Equal(t, sums, again)

	img, err := image.ReadLayout(filepath.Join(dir, "first-v1.2.3.oci.tar"), t.TempDir(), "arm64")
	require.NoError(t, err)
	requireBuild(t, img, "arm64", "v1.2.3")
}

func TestMistakesAreNamed(t *testing.T) {
	_, err := release.New(toy(t), release.Options{Components: []string{"frist"}}, t.Logf)
	require.ErrorContains(t, err, `no component "frist": versions.yaml has first, kubectl-berth, server`)
	require.ErrorContains(t, plan(t, release.Options{Platforms: []string{"darwin/arm64"}}).PushImages(t.Context()), "add a platform such as linux/amd64")
}

func TestKrewFindsThePluginInEachArchive(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, plan(t, release.Options{Components: []string{"kubectl-berth"}, Platforms: []string{"linux/amd64,windows/amd64"}}).WriteDist(t.Context(), dir))
	read := func(file string) []byte {
		content, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		return content
	}
	var manifest struct {
		Spec struct {
			Platforms []struct{ URI, SHA256, Bin string }
		}
	}
	require.NoError(t, yaml.Unmarshal(read(release.KrewFile), &manifest))
	require.Len(t, manifest.Spec.Platforms, 2)
	require.Equal(t, "kubectl-berth.exe", manifest.Spec.Platforms[1].Bin)
	for _, p := range manifest.Spec.Platforms {
		content := read(path.Base(p.URI))
		require.Equal(t, fmt.Sprintf("%x", sha256.Sum256(content)), p.SHA256)
		archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
		require.NoError(t, err)
		program, err := fs.Stat(archive, p.Bin)
		require.NoError(t, err)
		require.EqualValues(t, 0o755, program.Mode())
	}
	require.Contains(t, string(read("kubectl-berth-v7.8.9-windows-amd64.cdx.json")), `"purl": "pkg:golang/stdlib@1.`)
}

func TestAChartIsPushedWhereHelmFindsIt(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	source, err := checkout.Find()
	require.NoError(t, err)
	team, dir := server.Listener.Addr().String()+"/team", t.TempDir()
	r, err := release.New(source, release.Options{Registry: team, Components: []string{"runtimes"}}, t.Logf)
	require.NoError(t, err)
	require.NoError(t, r.WriteDist(t.Context(), dir))
	require.NoError(t, r.PushCharts(t.Context(), dir))

	helm, err := source.Helm(t.Context())
	require.NoError(t, err)
	objects, err := command.Output(exec.CommandContext(t.Context(), helm, "template", "oci://"+team+"/charts/runtimes", "--plain-http"))
	require.NoError(t, err)
	require.Contains(t, objects, "kind: ClusterServingRuntime")
}
