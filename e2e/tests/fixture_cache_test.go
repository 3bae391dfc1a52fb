//go:build e2e

package tests

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

const (
	cacheLabel = "berth.serving.kserve.io/cache"
	spyPort    = 8080
)

func newCacheFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	t.Cleanup(func() {
		if t.Failed() {
			env.Diagnose(t.Context(), t.Output(), stack.JobNamespace)
		}
	})
	require.NoError(t, env.Ensure(t.Context(), stack.CacheRelease, env.InstallModelCache))
	return f
}

// startSpy runs cachespy, with the cache's folder if it is given a node.
func (f *fixture) startSpy(name, node string, args ...string) kube.Endpoint {
	f.t.Helper()
	f.apply("cachespy.yaml", struct {
		Namespace, Name, Image, Node, Path string
		Args                               []string
	}{f.namespace, name, f.load("e2e/internal/cachespy"), node, stack.CachePath, args})
	return kube.Endpoint{Namespace: f.namespace, Service: name, PodPort: spyPort}
}

func ask[T any](f *fixture, spy kube.Endpoint, path string) (answer T) {
	f.t.Helper()
	f.eventually(spy.Service+" to answer", func(ctx context.Context) (err error) {
		answer, err = jsonhttp.Post[T](ctx, env.HTTPClient(spy), "http://spy"+path, struct{}{})
		return err
	})
	return answer
}

// meteredAccount makes an account for cluster caches that reaches SeaweedFS only through the meter,
// and sends the namespace's own account there too.
func (f *fixture) meteredAccount(meter kube.Endpoint) string {
	f.t.Helper()
	own := f.s3Secret()
	f.annotate(own, "serving.kserve.io/s3-endpoint", fmt.Sprintf("%s.%s:%d", meter.Service, meter.Namespace, spyPort))
	meta := metav1.ObjectMeta{Namespace: stack.JobNamespace, Name: f.namespace}
	f.createElsewhere(&corev1.ServiceAccount{ObjectMeta: meta, Secrets: []corev1.ObjectReference{{Name: meta.Name}}})
	meta.Annotations = own.Annotations
	f.createElsewhere(&corev1.Secret{ObjectMeta: meta, Data: own.Data})
	return meta.Name
}

// createElsewhere creates an object that does not go with the namespace.
func (f *fixture) createElsewhere(object client.Object) {
	f.t.Helper()
	f.create(object)
	gone := object.DeepCopyObject().(client.Object)
	f.t.Cleanup(func() { _ = env.Delete(context.WithoutCancel(f.t.Context()), gone) }) // A failed test may leave it in use.
}

// disks returns a spy on each worker, by the node's name.
func (f *fixture) disks() map[string]kube.Endpoint {
	f.t.Helper()
	var nodes corev1.NodeList
	require.NoError(f.t, env.List(f.t.Context(), &nodes))
	spies := map[string]kube.Endpoint{}
	for i, node := range nodes.Items {
		if _, control := node.Labels["node-role.kubernetes.io/control-plane"]; !control {
			spies[node.Name] = f.startSpy(fmt.Sprintf("disk-%d", i), node.Name, "-disk=/disk")
		}
	}
	require.GreaterOrEqual(f.t, len(spies), 2, "the test needs two workers")
	return spies
}

// files returns the sizes of what a node has under paths that contain part.
func (f *fixture) files(disk kube.Endpoint, part string) map[string]int64 {
	f.t.Helper()
	sizes := ask[map[string]int64](f, disk, "/list")
	maps.DeleteFunc(sizes, func(name string, _ int64) bool { return !strings.Contains(name, part) })
	return sizes
}

// waitForNoVolumes waits until no volume, claim or pod is left of a copy.
func (f *fixture) waitForNoVolumes(id string) {
	f.t.Helper()
	f.eventually("the cache's volumes to go", func(ctx context.Context) error {
		for _, kind := range []string{"PersistentVolume", "PersistentVolumeClaim", "Pod"} {
			var left metav1.PartialObjectMetadataList
			left.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
			if err := env.List(ctx, &left, client.MatchingLabels{cacheLabel: id}); err != nil {
				return err
			}
			if len(left.Items) > 0 {
				return fmt.Errorf("%s %s is still there", kind, left.Items[0].Name)
			}
		}
		return nil
	})
}
