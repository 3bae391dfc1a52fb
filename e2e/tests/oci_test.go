//go:build e2e

package tests

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

func TestOCIArtifactIsHeldUntilItsOwnerMovesOn(t *testing.T) {
	t.Parallel()
	f := newFixture(t).withRegistry()
	first := f.push(stack.RegistryEndpoint, "iris:main", irisFiles("first"))
	service := f.serve(f.service(f.artifact("iris:main")))
	assert.Equal(t, f.artifact("iris:main"), f.waitForVersion(service, first).Source)
	f.requireRightAnswers(service)

	t.Log("The tag moves, and a second replica starts")
	second := f.push(stack.RegistryEndpoint, "iris:main", irisFiles("second"))
	f.edit(service, func() { service.Spec.Predictor.MinReplicas, service.Spec.Predictor.MaxReplicas = new(int32(2)), 2 })
	f.eventually("two ready pods", func(context.Context) error {
		if ready := slices.DeleteFunc(f.pods(service), func(pod corev1.Pod) bool { return !kube.PodReady(pod) }); len(ready) != 2 {
			return fmt.Errorf("there are %d", len(ready))
		}
		return nil
	})
	for _, pod := range f.pods(service) {
		assert.Contains(t, pod.Status.InitContainerStatuses[0].State.Terminated.Message, first)
	}
	assert.Empty(t, f.events(service, corev1.EventTypeWarning, "OtherModelVersion"), "no pod had to be replaced")

	t.Log("A pod of the revision was started before the version was known")
	model := f.pods(service)[0]
	early := &corev1.Pod{ObjectMeta: f.meta("early"), Spec: model.Spec}
	early.Labels = map[string]string{v1beta1.ServiceLabel: service.Name, modelversion.KeyLabel: model.Labels[modelversion.KeyLabel]}
	early.Annotations = map[string]string{origin.ReportersAnnotation: model.Annotations[origin.ReportersAnnotation]}
	early.Spec.Containers[0].Lifecycle = nil
	podspec.ForceEnv(&early.Spec.InitContainers[0], corev1.EnvVar{Name: origin.HeldVariable})
	f.create(early)
	f.waitUntilGone(early)

	t.Log("The registry loses that version")
	f.oras(stack.RegistryEndpoint, "", "manifest delete --force", "iris@"+first)
	require.NoError(t, env.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(f.namespace), client.GracePeriodSeconds(0)))
	assert.Contains(t, f.waitForFailure(service, "ModelDownloadFailed"), "this revision serves version "+first)

	f.annotate(service, origin.RefreshAnnotation, "now")
	f.waitForVersion(service, second)
	f.requireRightAnswers(service)
}

func TestOCIArtifactNeedsItsPullSecretOrAMirror(t *testing.T) {
	t.Parallel()
	f := newFixture(t).withRegistry()
	f.push(stack.RegistryEndpoint, "iris:main", irisFiles(""))
	service := f.service(f.artifact("iris:main"))
	service.Spec.Predictor.ServiceAccountName = ""
	f.create(service)
	assert.Contains(t, f.waitForDownloadFailure(service), "imagePullSecrets")

	digest := f.push(stack.MirrorEndpoint, "iris:main", irisFiles("only the mirror has this"))
	f.edit(service, func() { service.Spec.Predictor.Model.StorageURI = new(f.artifact("iris@" + digest)) })
	f.waitForVersion(service, digest)
	f.requireRightAnswers(service)
}
