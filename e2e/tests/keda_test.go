//go:build e2e

package tests

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

func TestKEDAScalesFromZeroAndBack(t *testing.T) {
	if wanted, _ := strconv.ParseBool(os.Getenv("BERTH_TEST_KEDA")); !wanted {
		t.Skip("this builds KEDA from source; set BERTH_TEST_KEDA=1 to run it")
	}
	t.Parallel()
	f := newFixture(t)
	t.Cleanup(func() {
		if t.Failed() {
			env.Diagnose(t.Context(), t.Output(), stack.KEDANamespace)
		}
	})
	require.NoError(t, env.InstallKEDA(t.Context()))

	f.setQueueDepth(0)
	service := f.serve(f.serviceScaledByQueue())
	scaledObject := f.hurryKEDA(service)
	f.waitUntilScaledToZero(service)

	f.setQueueDepth(3)
	f.readyPod(service)
	f.waitUntilSettled(service)
	require.Nil(t, service.Status.Condition(v1beta1.AutoscalerReady), "KEDA reports a fault")
	f.requireRightAnswers(service)

	f.setQueueDepth(0)
	f.waitUntilScaledToZero(service)

	require.NoError(t, env.Delete(t.Context(), service))
	f.waitUntilGone(scaledObject)
	f.waitUntilChildless()
}

// setQueueDepth stands in for Prometheus with a file, which answers every query alike.
func (f *fixture) setQueueDepth(depth int) {
	f.t.Helper()
	f.upload(f.key("prometheus/api/v1/query"),
		fmt.Appendf(nil, `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [0, "%d"]}]}}`, depth))
}

func (f *fixture) serviceScaledByQueue() *v1beta1.InferenceService {
	f.t.Helper()
	service := f.service(f.uploadModel())
	service.Annotations = map[string]string{serving.AutoscalerClassAnnotation: string(v1beta1.AutoscalerKEDA), serving.UseActivatorAnnotation: "false"}
	service.Spec.Predictor.MinReplicas = ptr.To[int32](0)
	service.Spec.Predictor.AutoScaling = &v1beta1.AutoScalingSpec{Metrics: []v1beta1.MetricSpec{{
		Type: v1beta1.ExternalMetric,
		External: &v1beta1.ExternalMetricSource{
			Metric: v1beta1.ExternalMetricQuery{Backend: "prometheus", ServerAddress: stack.HTTPURL(f.key("prometheus")), Query: "sum(queue_depth)"},
			Target: v1beta1.MetricTarget{Type: v1beta1.ValueTarget, Value: ptr.To[v1beta1.MetricQuantity]("5")},
		},
	}}}
	return service
}

// hurryKEDA returns the service's ScaledObject, having cut KEDA's waits of 30 s and 5 minutes. Berth
// sets neither field, so it must leave them.
func (f *fixture) hurryKEDA(service *v1beta1.InferenceService) client.Object {
	f.t.Helper()
	scaledObject := &unstructured.Unstructured{}
	scaledObject.SetGroupVersionKind(schema.GroupVersionKind{Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject"})
	scaledObject.SetNamespace(f.namespace)
	scaledObject.SetName(predictorName(service))
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"pollingInterval": 1, "cooldownPeriod": 1}}`))
	require.NoError(f.t, env.Patch(f.t.Context(), scaledObject, patch))
	return scaledObject
}

// waitUntilScaledToZero also waits until the service is Ready without a pod.
func (f *fixture) waitUntilScaledToZero(service *v1beta1.InferenceService) {
	f.t.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: f.meta(predictorName(service))}
	require.NoError(f.t, env.WaitFor(f.t.Context(), deployment, "to scale to zero", func() error {
		if wanted, pods := *deployment.Spec.Replicas, len(f.pods(service)); wanted > 0 || pods > 0 {
			return fmt.Errorf("it wants %d pods and has %d", wanted, pods)
		}
		return nil
	}))
	f.waitUntilSettled(service)
}
