//go:build e2e

package tests

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/checkout"
	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/release"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// components are those that have pods in Berth's namespace, in the tests of its podRun cycle.
var components = []string{stack.ManagerRelease, stack.LLMRelease, stack.CacheRelease, stack.AgentRelease}

// newEmptyCluster removes Berth, now and after the test, which must not be parallel.
func newEmptyCluster(t *testing.T) *fixture {
	t.Helper()
	uninstall := func() {
		ctx := context.WithoutCancel(t.Context())
		logs := checkManagerPermissions(ctx)
		require.NoError(t, env.Uninstall(ctx))
		require.NoError(t, logs)
	}
	uninstall()
	t.Cleanup(uninstall)
	return newBareFixture(t)
}

// A distribution is the output of `make dist`, outside any checkout. The nodes have its images.
type distribution struct {
	dir   string
	parts map[string]release.Component
}

// current is the distribution of this checkout, less what no cluster runs.
var current = sync.OnceValues(func() (*distribution, error) {
	return distribute(context.Background(), env.Cluster.Source, filepath.Join(scratch, "dist"),
		slices.Concat(components, []string{release.Umbrella, stack.RuntimesRelease, stack.ActivatorRelease, stack.LLMGatewayRelease, "storage-initializer", "router"})...)
})

func distribute(ctx context.Context, source checkout.Checkout, dir string, names ...string) (*distribution, error) {
	plan, err := release.New(source, release.Options{Components: names}, env.Cluster.Report)
	if err != nil {
		return nil, err
	}
	if err := command.Run(exec.CommandContext(ctx, "make", "-C", string(source), "dist",
		"DIST="+dir, "PLATFORMS=linux/"+env.Arch, "REGISTRY="+env.Cluster.Registry(), "COMPONENTS="+strings.Join(names, ","))); err != nil {
		return nil, err
	}
	d := &distribution{dir: dir, parts: map[string]release.Component{}}
	for _, part := range plan.Components {
		if d.parts[part.Name] = part; part.HasImage() {
			if err := d.load(ctx, part); err != nil {
				return nil, err
			}
		}
	}
	return d, nil
}

func (d *distribution) load(ctx context.Context, part release.Component) error {
	tag, err := name.NewTag(d.image(part.Name))
	if err != nil {
		return err
	}
	unpacked, err := os.MkdirTemp(scratch, "image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(unpacked)
	img, err := image.ReadLayout(d.path(part.ImageFile()), unpacked, env.Arch)
	if err != nil {
		return err
	}
	return env.Cluster.LoadAs(ctx, tag, img)
}

func (d *distribution) path(file string) string { return filepath.Join(d.dir, file) }

func (d *distribution) chart(name string) string { return d.path(d.parts[name].ChartFile()) }

func (d *distribution) image(name string) string {
	return env.Cluster.Registry() + "/" + name + ":" + d.parts[name].Version
}

// install installs or upgrades one of its charts.
func (d *distribution) install(ctx context.Context, chart string, flags ...string) error {
	return env.InstallRelease(ctx, chart, d.chart(chart), append(registryValue(), flags...)...)
}

func registryValue() []string {
	return []string{"--set-literal", "global.imageRegistry=" + env.Cluster.Registry()}
}

func (f *fixture) distribution() *distribution {
	f.t.Helper()
	d, err := current()
	require.NoError(f.t, err)
	return d
}

// clone returns a commit of the checkout, from its git URL.
func (f *fixture) clone(commit string) checkout.Checkout {
	f.t.Helper()
	git := func(dir string, args ...string) string {
		out, err := command.Output(exec.CommandContext(f.t.Context(), "git", append([]string{"-C", dir}, args...)...))
		require.NoError(f.t, err)
		return out
	}
	source, dir := string(env.Cluster.Source), f.t.TempDir()
	git(dir, "clone", "--quiet", "--no-checkout", "file://"+source, ".")
	git(dir, "checkout", "--quiet", git(source, "rev-parse", "--verify", "--end-of-options", commit+"^{commit}"))
	return checkout.Checkout(dir)
}

func (f *fixture) helm(args ...string) string {
	f.t.Helper()
	out, err := env.Helm(f.t.Context(), args...)
	require.NoError(f.t, err)
	return out
}

func (f *fixture) kubectl(args ...string) string {
	f.t.Helper()
	out, err := env.Kubectl(f.t.Context(), args...)
	require.NoError(f.t, err)
	return out
}

// A podRun is one run of a pod's containers.
type podRun struct {
	UID      types.UID
	Restarts int32
}

// podRuns tells, by pod name, whether any pod that matches has been replaced or restarted.
func (f *fixture) podRuns(opts ...client.ListOption) map[string]podRun {
	f.t.Helper()
	var pods corev1.PodList
	require.NoError(f.t, env.List(f.t.Context(), &pods, opts...))
	podRuns := map[string]podRun{}
	for _, pod := range pods.Items {
		l := podRun{UID: pod.UID}
		for _, container := range pod.Status.ContainerStatuses {
			l.Restarts += container.RestartCount
		}
		if pod.DeletionTimestamp == nil {
			podRuns[pod.Name] = l
		}
	}
	require.NotEmpty(f.t, podRuns)
	return podRuns
}

func (f *fixture) ownPodRuns() map[string]podRun { return f.podRuns(client.InNamespace(f.namespace)) }

func podsOf(component string) []client.ListOption {
	return []client.ListOption{client.InNamespace(stack.BerthNamespace), client.MatchingLabels{"app.kubernetes.io/name": component}}
}

func (f *fixture) crdUIDs() map[string]types.UID {
	f.t.Helper()
	crds, err := env.CRDs(f.t.Context())
	require.NoError(f.t, err)
	uids := map[string]types.UID{}
	for _, crd := range crds {
		uids[crd.Name] = crd.UID
	}
	return uids
}

// servePredictions starts a service and the peer, whose requests to it go on until the test ends.
func (f *fixture) servePredictions(edits ...func(*v1beta1.InferenceService)) *v1beta1.InferenceService {
	f.t.Helper()
	f.startPeer()
	service := f.service(f.uploadModel())
	for _, edit := range edits {
		edit(service)
	}
	f.waitUntilSettled(f.serve(service))
	f.startTraffic(predictURL(service), 1)
	return service
}
