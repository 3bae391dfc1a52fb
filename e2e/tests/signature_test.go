//go:build e2e

package tests

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/internal/storage/signature/signaturetest"
)

// requireSignatures covers the namespace with an administrator's policy.
func (f *fixture) requireSignatures(signers ...berthv1alpha1.Signer) {
	f.t.Helper()
	policy := &berthv1alpha1.ClusterSignaturePolicy{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}
	policy.Spec.Namespaces, policy.Spec.Signers = []string{f.namespace}, signers
	f.createElsewhere(policy)
}

func (f *fixture) uploadFolder(name string, files map[string]string) string {
	f.t.Helper()
	for path, content := range files {
		f.upload(f.key(name+"/"+path), []byte(content))
	}
	return stack.S3URI(f.key(name))
}

func signersOf(service *v1beta1.InferenceService) (names []string) {
	for _, version := range service.Status.ModelVersions {
		names = append(names, version.SignedBy)
	}
	return names
}

// The example server cannot load the files that the model-signing package has signed, so they are a second source.
func TestSignatureByModelSigningIsChecked(t *testing.T) {
	t.Parallel()
	f, signer := newFixture(t), signaturetest.NewSigner(t)
	f.requireSignatures(berthv1alpha1.Signer{Name: "release", Key: signer.Public}, berthv1alpha1.Signer{Name: "model-signing", Key: signaturetest.Published("key.pem")})
	published := signaturetest.PublishedModel("key")
	service := f.service("")
	service.Spec.Predictor.Model.StorageURI = nil
	service.Spec.Predictor.StorageURIs = []v1beta1.StorageURI{
		{URI: f.uploadFolder("iris", signer.Sign(t, irisFiles("signed"))), MountPath: "/mnt/models"},
		{URI: f.uploadFolder("published", published), MountPath: "/mnt/published"},
	}
	f.upload(f.key("published/signme-2"), []byte("changed"))
	f.create(service)
	assert.Contains(t, f.waitForDownloadFailure(service), `the file "signme-2" has changed since it was signed`)
	assert.Nil(t, f.onlyPod(service).Status.ContainerStatuses[0].State.Running)

	f.uploadFolder("published", published)
	f.waitFor(service, "to name both signers", func() bool {
		return isSettled(service) && slices.Equal(signersOf(service), []string{"release", "model-signing"})
	})
	f.requireRightAnswers(service)
}

func TestSignatureIsRequiredOfNewPodsOfAnOlderRevision(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	service := f.serve(f.service(f.uploadModel()))
	running := f.onlyPod(service)
	f.requireSignatures(berthv1alpha1.Signer{Name: "release", Key: signaturetest.NewSigner(t).Public})
	f.waitFor(service, "to name the missing signature", func() bool {
		return slices.ContainsFunc(service.Status.Conditions, func(c serving.Condition) bool { return strings.Contains(c.Message, "there is no model.sig") })
	})
	f.requireRightAnswers(service)

	again := &corev1.Pod{ObjectMeta: f.meta("again"), Spec: running.Spec}
	again.Labels, again.Annotations = running.Labels, running.Annotations
	f.waitForRefusal(again, "this pod is of a revision that checks none")
	mesh := f.service(stack.S3URI("mesh"))
	mesh.Name, mesh.Annotations = "mesh", map[string]string{serving.DeploymentModeAnnotation: string(v1beta1.ModelMesh)}
	f.waitForRefusal(mesh, "ModelMesh checks none")
}

// waitForRefusal waits because the API server takes up to 30 seconds to learn of a kind that was installed with its policy.
func (f *fixture) waitForRefusal(object client.Object, phrase string) {
	f.t.Helper()
	f.eventually(object.GetName()+" to be refused", func(ctx context.Context) error {
		err := env.Create(ctx, object.DeepCopyObject().(client.Object), client.DryRunAll)
		if err == nil {
			return errors.New("it is admitted")
		}
		require.ErrorContains(f.t, err, phrase)
		return nil
	})
}

func TestSignatureOfTrainedModelsInARegistry(t *testing.T) {
	t.Parallel()
	f, signer := newFixture(t).withRegistry(), signaturetest.NewSigner(t)
	policy := &berthv1alpha1.SignaturePolicy{ObjectMeta: f.meta("signed")}
	policy.Spec.Signers = []berthv1alpha1.Signer{{Name: "release", Key: signer.Public}}
	f.create(policy)
	signed := signer.Sign(t, irisFiles("signed"))
	f.push(stack.RegistryEndpoint, "signed:1", signed)
	signed["extra.py"] = "import os"
	f.push(stack.RegistryEndpoint, "padded:1", signed)
	service := f.service("")
	service.Spec.Predictor.Model.StorageURI = nil
	service.Spec.Predictor.Model.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")}
	pod := f.readyPod(f.serve(service))
	for name, want := range map[string]string{"signed": "^True", "padded": `^False .*"extra.py" is not listed`} {
		m := &v1alpha1.TrainedModel{ObjectMeta: f.meta(name), Spec: v1alpha1.TrainedModelSpec{
			InferenceService: service.Name, Model: v1alpha1.ModelSpec{StorageURI: f.artifact(name + ":1"), Framework: "softmax", Memory: resource.MustParse("1Mi")},
		}}
		f.create(m)
		require.NoError(t, env.WaitFor(t.Context(), m, "to report "+want, func() error {
			if c := m.Status.Condition(v1alpha1.Loaded); c == nil || !regexp.MustCompile(want).MatchString(string(c.Status)+" "+c.Message) {
				f.annotate(&pod, "example.com/refresh", time.Now().String()) // The kubelet then refreshes the list of models at once.
				return fmt.Errorf("its conditions are %+v", m.Status.Conditions)
			}
			return nil
		}))
	}
}

func TestSignatureOfAnOCIArtifactInACache(t *testing.T) {
	t.Parallel()
	f, signer := newCacheFixture(t).withRegistry(), signaturetest.NewSigner(t)
	f.requireSignatures(berthv1alpha1.Signer{Name: "other", Key: signaturetest.NewSigner(t).Public})
	digest := f.push(stack.RegistryEndpoint, "iris:main", signer.Sign(t, irisFiles("signed")))
	cache := &v1alpha1.LocalModelNamespaceCache{ObjectMeta: f.meta("iris"), Spec: stack.CacheSpec("", "1Mi")}
	cache.Spec.SourceModelURI = f.artifact("iris:main")
	f.create(cache)
	require.NoError(t, env.WaitForCache(t.Context(), cache, &cache.Status, metav1.ConditionTrue, ""))

	service := f.service(cache.Spec.SourceModelURI)
	f.create(service)
	assert.Regexp(t, "container model-signature failed: .* is not from a signer that ClusterSignaturePolicy", f.waitForFailure(service, "ModelDownloadFailed"))
	policy := &berthv1alpha1.ClusterSignaturePolicy{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}
	f.edit(policy, func() { policy.Spec.Signers = []berthv1alpha1.Signer{{Name: "release", Key: signer.Public}} })
	f.waitFor(service, "to name its signer", func() bool { return isSettled(service) && slices.Contains(signersOf(service), "release") })
	assert.True(t, slices.ContainsFunc(service.Status.ModelVersions, func(v serving.ModelVersion) bool { return v.Version == digest }), "%+v", service.Status.ModelVersions)
	f.requireRightAnswers(service)
}
