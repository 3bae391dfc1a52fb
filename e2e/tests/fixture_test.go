//go:build e2e

package tests

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

// fixture is a test's own namespace, with S3 credentials and the example server's runtime in it.
// Its methods fail the test on error.
type fixture struct {
	t         *testing.T
	namespace string
}

// newFixture returns a namespace that is ready for models, with Berth installed from the checkout.
func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := newBareFixture(t)
	require.NoError(t, env.EnsureBerth(t.Context()))
	f.prepare()
	return f
}

// newBareFixture only names the namespace. It arranges for that to be deleted, and for its pods' and
// the managers' logs to be printed if the test fails.
func newBareFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, namespace: "berth-e2e-" + strings.ToLower(rand.Text()[:8])}
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		if t.Failed() {
			env.Diagnose(ctx, t.Output(), f.namespace, stack.BerthNamespace)
		}
		require.NoError(t, client.IgnoreNotFound(env.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}})))
	})
	return f
}

// prepare makes the namespace, once Berth is installed.
func (f *fixture) prepare() {
	f.t.Helper()
	require.NoError(f.t, env.WaitForWebhooks(f.t.Context()))
	require.NoError(f.t, env.PrepareNamespace(f.t.Context(), f.namespace))
}

// meta names an object in the namespace.
func (f *fixture) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.namespace, Name: name}
}

// key returns a storage key that no other test uses.
func (f *fixture) key(name string) string { return f.namespace + "/" + name }

func (f *fixture) upload(key string, content []byte) {
	f.t.Helper()
	require.NoError(f.t, env.Upload(f.t.Context(), key, content))
}

// uploadModel stores the iris model and returns its s3:// URI.
func (f *fixture) uploadModel() string {
	f.t.Helper()
	f.upload(f.key("iris/"+softmax.FileName), quiz.Model)
	return stack.S3URI(f.key("iris"))
}

// load builds one of our programs and returns its image.
func (f *fixture) load(program image.Program) string {
	f.t.Helper()
	tag, err := env.LoadProgram(f.t.Context(), program)
	require.NoError(f.t, err)
	return tag.String()
}

func (f *fixture) testdata(name string) string {
	f.t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(f.t, err)
	return string(content)
}

// apply fills in a template from testdata and applies its objects.
func (f *fixture) apply(name string, values any) {
	f.t.Helper()
	require.NoError(f.t, env.ApplyManifest(f.t.Context(), f.testdata(name), values))
}

// s3Secret returns the Secret of the namespace's stack.ModelAccount.
func (f *fixture) s3Secret() *corev1.Secret {
	f.t.Helper()
	secret := &corev1.Secret{ObjectMeta: f.meta("s3-credentials")}
	require.NoError(f.t, env.Get(f.t.Context(), client.ObjectKeyFromObject(secret), secret))
	return secret
}

// service returns an InferenceService for the example server, not yet created.
func (f *fixture) service(storageURI string) *v1beta1.InferenceService {
	service := &v1beta1.InferenceService{ObjectMeta: f.meta("iris")}
	service.Spec.Predictor.ServiceAccountName = stack.ModelAccount
	service.Spec.Predictor.Model = &v1beta1.ModelSpec{
		ModelFormat:            v1beta1.ModelFormat{Name: "softmax"},
		PredictorExtensionSpec: v1beta1.PredictorExtensionSpec{StorageURI: &storageURI},
	}
	return service
}

func (f *fixture) create(object client.Object) {
	f.t.Helper()
	kube.Own(object)
	require.NoError(f.t, env.Create(f.t.Context(), object))
}

// edit sends what change does to the object as a patch.
func (f *fixture) edit(object client.Object, change func()) {
	f.t.Helper()
	before := client.MergeFrom(object.DeepCopyObject().(client.Object))
	change()
	require.NoError(f.t, env.Patch(f.t.Context(), object, before))
}

// annotate sets an annotation, or removes it if value is empty.
func (f *fixture) annotate(object client.Object, key, value string) {
	f.t.Helper()
	f.edit(object, func() {
		annotations := labels.Merge(object.GetAnnotations(), labels.Set{key: value})
		if value == "" {
			delete(annotations, key)
		}
		object.SetAnnotations(annotations)
	})
}

// configure changes the whole cluster's settings until the end of the test, which must not be parallel.
func (f *fixture) configure(settings stack.Settings) {
	f.t.Helper()
	f.t.Cleanup(func() { require.NoError(f.t, env.Configure(context.WithoutCancel(f.t.Context()), stack.Settings{})) })
	require.NoError(f.t, env.Configure(f.t.Context(), settings))
}

// serve creates the service and waits until it is Ready.
func (f *fixture) serve(service *v1beta1.InferenceService) *v1beta1.InferenceService {
	f.t.Helper()
	f.create(service)
	f.waitUntilReady(service)
	return service
}

func (f *fixture) waitUntilReady(service *v1beta1.InferenceService) {
	f.t.Helper()
	require.NoError(f.t, env.WaitUntilReady(f.t.Context(), service))
}

// eventually waits until check returns nil.
func (f *fixture) eventually(what string, check func(context.Context) error) {
	f.t.Helper()
	require.NoError(f.t, poll.Until(f.t.Context(), kube.Patience, what, check))
}

// waitUntilGone waits until there is no object of this one's kind and name.
func (f *fixture) waitUntilGone(object client.Object) {
	f.t.Helper()
	f.eventually(object.GetName()+" to go", func(ctx context.Context) error {
		if err := env.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it is still there, with the finalizers %q", object.GetFinalizers())
	})
}

// runToCompletion runs a pod, which must succeed.
func (f *fixture) runToCompletion(pod corev1.PodSpec) {
	f.t.Helper()
	pod.RestartPolicy = corev1.RestartPolicyNever
	job := &corev1.Pod{ObjectMeta: f.meta(pod.Containers[0].Name), Spec: pod}
	f.create(job)
	require.NoError(f.t, env.WaitFor(f.t.Context(), job, "to finish", func() error {
		if phase := job.Status.Phase; phase != corev1.PodSucceeded && phase != corev1.PodFailed {
			return fmt.Errorf("it is %s", phase)
		}
		return nil
	}))
	require.Equal(f.t, corev1.PodSucceeded, job.Status.Phase, "pod %s", job.Name)
}

// requireRightAnswers asks the service's public URL about the quiz's flowers.
func (f *fixture) requireRightAnswers(service *v1beta1.InferenceService) {
	f.t.Helper()
	species, err := stack.Predict(f.t.Context(), env, service, quiz.Flowers)
	require.NoError(f.t, err)
	require.Equal(f.t, quiz.Species, species)
}

// in returns the same namespace for use in a subtest.
func (f *fixture) in(t *testing.T) *fixture { return &fixture{t: t, namespace: f.namespace} }

// pods returns the service's pods.
func (f *fixture) pods(service *v1beta1.InferenceService) []corev1.Pod {
	f.t.Helper()
	var pods corev1.PodList
	require.NoError(f.t, env.List(f.t.Context(), &pods, client.InNamespace(f.namespace), client.MatchingLabels{v1beta1.ServiceLabel: service.Name}))
	return pods.Items
}

// onlyPod returns the service's pod, of which there must be one.
func (f *fixture) onlyPod(service *v1beta1.InferenceService) corev1.Pod {
	f.t.Helper()
	pods := f.pods(service)
	require.Len(f.t, pods, 1)
	return pods[0]
}

func predictorName(service *v1beta1.InferenceService) string { return service.Name + "-predictor" }

// readyPod waits until one of the service's pods is ready, and returns it.
func (f *fixture) readyPod(service *v1beta1.InferenceService) (pod corev1.Pod) {
	f.t.Helper()
	f.eventually("a ready pod of "+service.Name, func(context.Context) error {
		pods := f.pods(service)
		i := slices.IndexFunc(pods, kube.PodReady)
		if i < 0 {
			return fmt.Errorf("none of its %d pods is ready", len(pods))
		}
		pod = pods[i]
		return nil
	})
	return pod
}
