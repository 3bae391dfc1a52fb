//go:build e2e

package tests

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/internal/testing/manual"
)

// TestTheBackupGuideRestoresARolledBackService runs the page's commands, with a deletion of the namespace between them.
func TestTheBackupGuideRestoresARolledBackService(t *testing.T) {
	t.Parallel()
	f := newLLMFixture(t)
	f.needEveryKind()
	service := f.serve(f.service(f.uploadModel()))
	f.waitUntilSettled(service)
	wrong, _ := f.uploadLoudModel()
	f.edit(service, func() {
		service.Spec.Predictor.CanaryTrafficPercent, service.Spec.Predictor.Model.StorageURI = new(int64(0)), &wrong
	})
	f.waitFor(service, "to be rolled back", func() bool {
		c := service.Status.Condition(v1beta1.CanaryReady)
		return c != nil && c.Reason == v1beta1.ReasonRolledBack
	})
	f.berth(0, "key", "create", "chatbot")
	hash := func() string {
		return f.kubectl("get", "apikey", "chatbot", "-n", f.namespace, "-o", "jsonpath={.spec.hash}")
	}
	before := hash()

	steps, dir := manual.Page("backup.md").Commands(t, manual.OwnTest), t.TempDir()
	runCommands(t, dir, strings.ReplaceAll(steps[0], "team", f.namespace))
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}
	require.NoError(t, env.Delete(t.Context(), namespace))
	f.waitUntilGone(namespace)
	runCommands(t, dir, strings.ReplaceAll(steps[1], "team", f.namespace))

	f.waitUntilReady(service)
	require.Equal(t, wrong, *service.Spec.Predictor.Model.StorageURI)
	f.requireRightAnswers(service)
	require.Equal(t, before, hash())
}

// needEveryKind installs the charts that no fixture does, for their CRDs and policies.
func (f *fixture) needEveryKind() {
	ctx := context.WithoutCancel(f.t.Context())
	require.NoError(f.t, env.Ensure(ctx, stack.CacheRelease, env.InstallModelCache))
	require.NoError(f.t, env.Ensure(ctx, stack.LLMGatewayRelease, func(ctx context.Context) error {
		return env.InstallComponent(ctx, stack.LLMGatewayRelease, "--set", "replicas=1")
	}))
}
