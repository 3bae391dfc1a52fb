package harness

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// SignaturePolicy is an owner's, with one key. A patch of its kind and namespaces makes it an administrator's.
const SignaturePolicy = `{apiVersion: berth.serving.kserve.io/v1alpha1, kind: SignaturePolicy, metadata: {name: signed}, spec: {signers: [{name: release,
	key: "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE=\n-----END PUBLIC KEY-----"}]}}`

// Downloaded is the status of a ready pod whose initializer has fetched a version of a source.
func Downloaded(uri, version string) string {
	report := origin.Versions{{ID: origin.SourceID(uri), URI: uri, Version: version}}
	return fmt.Sprintf(`{conditions: [{type: Ready, status: "True"}],
		initContainerStatuses: [{name: storage-initializer, image: i, imageID: i, ready: true, restartCount: 0, state: {terminated: {exitCode: 0, message: %q}}}]}`, report)
}

// AwaitHeld waits until the kubelet would hold a new pod's download of a source to a version. An empty one is no hold.
func (h *Harness) AwaitHeld(pod corev1.PodSpec, uri, version string) {
	h.T.Helper()
	variable := podspec.EnvVar(podspec.Container(pod.InitContainers, "storage-initializer"), origin.HeldVariable)
	require.NotNil(h.T, variable)
	ref := variable.ValueFrom.ConfigMapKeyRef
	require.True(h.T, *ref.Optional, "a pod starts without the ConfigMap")
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var versions corev1.ConfigMap
		require.NoError(c, client.IgnoreNotFound(h.Admin.Get(h.Ctx, client.ObjectKey{Namespace: h.Namespace, Name: ref.Name}, &versions)))
		assert.Equal(c, version, origin.ParseVersions(versions.Data[ref.Key]).Of(origin.SourceID(uri)))
	})
}

// AwaitNewer waits until a Deployment has another template than it had.
func (h *Harness) AwaitNewer(before *appsv1.Deployment) *appsv1.Deployment {
	h.T.Helper()
	return Await(h, before.Name, func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.NotEqual(c, before.Spec.Template, d.Spec.Template)
	})
}
