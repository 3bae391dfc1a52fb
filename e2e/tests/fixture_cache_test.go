//go:build e2e

package tests

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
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
	spies := map[string]kube.Endpoint{}
	for i, node := range f.workers() {
		spies[node] = f.startSpy(fmt.Sprintf("disk-%d", i), node, "-disk=/disk")
	}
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

// workers returns the names of the nodes that take pods.
func (f *fixture) workers() (names []string) {
	f.t.Helper()
	var nodes corev1.NodeList
	require.NoError(f.t, env.List(f.t.Context(), &nodes))
	for _, node := range nodes.Items {
		if _, control := node.Labels["node-role.kubernetes.io/control-plane"]; !control {
			names = append(names, node.Name)
		}
	}
	require.GreaterOrEqual(f.t, len(names), 2, "the test needs two workers")
	return names
}

func (f *fixture) poolLabel() string { return "example.com/" + f.namespace }

// ownGroup makes a node group that is named after the namespace, with only the given node.
func (f *fixture) ownGroup(node, limit string) {
	f.t.Helper()
	var all v1alpha1.LocalModelNodeGroup
	require.NoError(f.t, env.Get(f.t.Context(), client.ObjectKey{Name: stack.NodeGroup}, &all))
	group := &v1alpha1.LocalModelNodeGroup{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}, Spec: all.Spec}
	group.Spec.StorageLimit = resource.MustParse(limit)
	group.Spec.PersistentVolumeSpec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0] =
		corev1.NodeSelectorRequirement{Key: f.poolLabel(), Operator: corev1.NodeSelectorOpExists}
	f.createElsewhere(group)
	f.join(node)
}

// join adds a node to the namespace's group, until leave is called or the test ends.
func (f *fixture) join(node string) (leave func()) {
	label := func(value string) {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, f.poolLabel(), value))
		require.NoError(f.t, env.Patch(context.WithoutCancel(f.t.Context()), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, patch))
	}
	label(`"member"`)
	leave = func() { label("null") }
	f.t.Cleanup(leave)
	return leave
}

// ownCache returns a cache of one of the namespace's keys on its own group, not yet created.
func (f *fixture) ownCache(name, size string) *v1alpha1.LocalModelNamespaceCache {
	cache := &v1alpha1.LocalModelNamespaceCache{ObjectMeta: f.meta(name), Spec: stack.CacheSpec(f.key(name), size)}
	cache.Spec.NodeGroups = []string{f.namespace}
	return cache
}

// fill creates a cache, and waits until it is Ready.
func (f *fixture) fill(cache *v1alpha1.LocalModelNamespaceCache) *v1alpha1.LocalModelNamespaceCache {
	f.t.Helper()
	f.create(cache)
	require.NoError(f.t, env.WaitForCache(f.t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
	return cache
}

// folderOf returns the name that the nodes have for a namespace cache's first version.
func folderOf(cache *v1alpha1.LocalModelNamespaceCache) string {
	return cacheKey(cache.Spec.SourceModelURI) + "-" + cache.Namespace
}

// waitUntilFreed waits until a node has nothing of a folder.
func (f *fixture) waitUntilFreed(disk kube.Endpoint, folder string) {
	f.t.Helper()
	f.eventually(folder+" to leave the disk", func(context.Context) error {
		if files := f.files(disk, folder); len(files) > 0 {
			return fmt.Errorf("the node has %v", files)
		}
		return nil
	})
}

// waitForMessage waits until a condition of the service has all the given parts in its message.
func (f *fixture) waitForMessage(service *v1beta1.InferenceService, condition serving.ConditionType, parts ...string) {
	f.t.Helper()
	f.waitFor(service, fmt.Sprintf("to report %q", parts), func() bool {
		c := service.Status.Condition(condition)
		return c != nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(c.Message, part) })
	})
	f.t.Log(service.Status.Condition(condition).Message)
}
