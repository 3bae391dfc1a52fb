//go:build e2e

package tests

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

func TestCacheIsReadOnlyAndRepaired(t *testing.T) {
	t.Parallel()
	f := newCacheFixture(t)
	uri, disks := f.uploadModel(), f.disks()
	cache := &v1alpha1.LocalModelCache{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}, Spec: stack.CacheSpec(f.key("iris"), "1Mi")}
	f.createElsewhere(cache)
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
	service := f.serve(f.service(uri))
	before := f.onlyPod(service)

	t.Log("A tenant's pod, as root, asks for the claim")
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: cache.Status.NodeGroups[0].ClaimName}
	tenant := &corev1.Pod{ObjectMeta: f.meta("tenant"), Spec: corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(1)),
		Volumes:                       []corev1.Volume{{Name: "model", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}},
		Containers: []corev1.Container{{
			Name: "spy", Image: f.load("e2e/internal/cachespy"), Args: []string{"-disk=/model"},
			SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0))}, VolumeMounts: []corev1.VolumeMount{{Name: "model", MountPath: "/model"}},
		}},
	}}
	tenant.Labels = map[string]string{"app": tenant.Name}
	// The API server takes up to 30 seconds to learn of a kind that was installed with its policy.
	f.eventually("the pod to be refused", func(ctx context.Context) error {
		err := env.Create(ctx, tenant.DeepCopy(), client.DryRunAll)
		if err == nil {
			return errors.New("it is admitted")
		}
		require.ErrorContains(t, err, "which no pod may write to")
		return nil
	})
	claim.ReadOnly = true // The container still asks to write.
	f.create(&corev1.Service{ObjectMeta: f.meta(tenant.Name), Spec: corev1.ServiceSpec{Selector: maps.Clone(tenant.Labels), ClusterIP: corev1.ClusterIPNone}})
	f.create(tenant)
	inside := kube.Endpoint{Namespace: f.namespace, Service: tenant.Name, PodPort: spyPort}
	require.Contains(t, ask[string](f, inside, "/corrupt/"+softmax.FileName), "read-only file system")
	require.Equal(t, quiz.Model, ask[[]byte](f, inside, "/read/"+softmax.FileName))

	t.Log("A file on a node changes, and keeps its size and time")
	disk, file := disks[slices.Min(slices.Collect(maps.Keys(disks)))], "models/"+cacheKey(uri)+"/"+softmax.FileName
	f.eventually("the copy's checksums", func(context.Context) error {
		if !bytes.Contains(ask[[]byte](f, disk, "/read/manifests/"+cacheKey(uri)+".json"), []byte("sha256")) {
			return errors.New("the manifest has none")
		}
		return nil
	})
	require.Empty(t, ask[string](f, disk, "/corrupt/"+file))
	f.eventually("the repair", func(context.Context) error {
		if !bytes.Equal(quiz.Model, ask[[]byte](f, disk, "/read/"+file)) {
			return errors.New("the file is damaged or absent")
		}
		return nil
	})
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
	f.requireRightAnswers(service)
	require.Equal(t, before.UID, f.onlyPod(service).UID)
	require.NoError(t, env.Delete(t.Context(), service))
}

func TestRestrictedNamespaceDownloadsItsCache(t *testing.T) {
	t.Parallel()
	f := newCacheFixture(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}
	f.edit(namespace, func() { namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"} })
	f.uploadModel()
	cache := &v1alpha1.LocalModelNamespaceCache{ObjectMeta: f.meta("iris"), Spec: stack.CacheSpec(f.key("iris"), "1Mi")}
	f.create(cache)
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))
}
