package isvc_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/workload"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const crashedPod = `{containerStatuses: [{name: kserve-container, image: i, imageID: i, ready: false, restartCount: 1,
	state: {terminated: {exitCode: 1, message: bad weights}}}]}`

func least(want int32) func(*assert.CollectT, activation.ServiceConfig) {
	return func(c *assert.CollectT, config activation.ServiceConfig) {
		assert.True(c, config.Scale.IsSet())
		assert.Equal(c, want, config.Scale.Min)
	}
}

// scale does what the activator and then the Deployment's controller would, short of starting a pod.
func (h *fixture) scale(d *appsv1.Deployment, count string) {
	h.T.Helper()
	h.Patch(d, "spec: {replicas: "+count+"}")
	if count == "0" {
		h.RollOut(d)
	}
}

func TestSleepAndWake(t *testing.T) {
	h := start(t)
	sleepy := []string{predictor("minReplicas: 0"), annotate(serving.IdleTimeoutAnnotation, " 90 ")}
	warnings := func() []string {
		return h.Warnings(func(user client.Client) error {
			return user.Create(h.Ctx, h.Parse(base, append(sleepy, "metadata: {name: other}")...), client.DryRunAll)
		})
	}
	require.Len(t, warnings(), 1)
	assert.Contains(t, warnings()[0], "install the chart activator")
	d := h.serve(sleepy...)
	h.awaitCondition(serving.Sleeping, "False", serving.ReasonNoActivator)

	activator := h.StartActivator()
	assert.Empty(t, warnings())
	h.Enter("m-predictor")
	harness.Await(h, "m", func(c *assert.CollectT, i *networkingv1.Ingress) {
		assert.Equal(c, "360", i.Annotations["nginx.ingress.kubernetes.io/proxy-read-timeout"])
	})
	h.AwaitActivatorConfig("m-predictor", least(1)) // no pod of this revision has served yet
	pod := h.RunPod(d.Spec.Template, harness.ReadyPod)
	h.AwaitActivatorConfig("m-predictor", func(c *assert.CollectT, config activation.ServiceConfig) {
		least(0)(c, config)
		assert.Equal(c, 90*time.Second, config.Scale.Idle.Duration)
	})

	h.scale(d, "0")
	require.NoError(t, h.Admin.Delete(h.Ctx, pod))
	svc := h.awaitCondition(serving.Sleeping, "True", serving.ReasonIdle)
	assert.Equal(t, kstatus.CurrentStatus, h.Verdict(svc))
	assert.Equal(t, v1beta1.Standby, svc.Status.ModelStatus.States.Active)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.scale(d, "1")
	assert.True(t, h.awaitCondition(serving.Sleeping, "False", serving.ReasonWaking).Status.IsTrue(serving.Ready))
	pod = h.RunPod(d.Spec.Template, "{containerStatuses: [{name: kserve-container, image: i, imageID: i, ready: false, restartCount: 0, state: {running: {}}}]}")
	h.AwaitActivatorConfig("m-predictor", func(c *assert.CollectT, config activation.ServiceConfig) {
		assert.False(c, config.Permanent)
		assert.Contains(c, config.Fault, "readiness probe")
	})
	// Two seconds before the time for waking is up.
	down := time.Now().Add(2*time.Second - 10*time.Minute).UTC().Format(time.RFC3339)
	h.Report(d, `{conditions: [{type: Available, status: "False", lastTransitionTime: "`+down+`"}]}`)
	h.awaitReady("Unknown", workload.ReasonStarting, "readiness probe")
	h.Report(pod, crashedPod)
	h.awaitReady("False", "ContainerCrashed")
	h.AwaitActivatorConfig("m-predictor", func(c *assert.CollectT, config activation.ServiceConfig) {
		assert.True(c, config.Permanent)
		assert.Contains(c, config.Fault, "bad weights")
	})
	require.NoError(t, h.Admin.Delete(h.Ctx, pod))
	h.scale(d, "0")
	h.awaitCondition(serving.Sleeping, "True", serving.ReasonIdle)

	// The activator goes while the model sleeps.
	require.NoError(t, h.Admin.Delete(h.Ctx, activator))
	harness.Await(h, "m-predictor", replicas(1))
	harness.Await(h, "m-predictor", selects("isvc.m-predictor"))
	h.Settle()
	harness.Await[discoveryv1.EndpointSlice](h, "m-predictor-entry") // a stopping replica may still hold requests
	h.Endpoints("m-predictor", activation.RoleFront, "192.0.2.10")
	harness.AwaitGone[discoveryv1.EndpointSlice](h, "m-predictor-entry")
	harness.AwaitGone[corev1.Service](h, "m-predictor-pods")
}

func TestTheCountHasOneOwner(t *testing.T) {
	h := start(t)
	h.StartActivator()
	h.Configure("openshift", `{"route": true}`)
	h.Apply(base)
	assert.NotContains(t, harness.Await[corev1.Service](h, "m-predictor").Labels, activation.Label, "it asked for nothing")

	h.Apply(base, predictor("scaleMetric: rps, scaleTarget: 7, maxReplicas: 5"))
	h.AwaitActivatorConfig("m-predictor", func(c *assert.CollectT, config activation.ServiceConfig) { assert.Zero(c, config.Scale) })
	harness.Await[hpa](h, "m-predictor")
	h.Enter("m-predictor")
	assert.Error(t, h.Admin.Get(h.Ctx, client.ObjectKey{Namespace: h.Namespace, Name: "m-predictor"}, &hpa{}), "the HPA went first")
	h.AwaitActivatorConfig("m-predictor", func(c *assert.CollectT, config activation.ServiceConfig) {
		assert.Equal(c, activation.Scale{Target: config.Scale.Target, Metric: serving.RPS, PerPod: 7, Min: 1, Max: 5}, config.Scale)
	})
	harness.Await(h, "m", func(c *assert.CollectT, route *thirdparty.Route) {
		assert.Equal(c, "m-predictor", route.Spec.Port.TargetPort.String(), "the activator's port has another number")
	})

	h.Apply(base, class("keda"), predictor(`minReplicas: 0, autoScaling: {metrics: [{type: External,
		external: {metric: {backend: prometheus, serverAddress: "http://prometheus", query: load}, target: {type: Value, value: 1}}}]}`))
	h.AwaitActivatorConfig("m-predictor", func(c *assert.CollectT, config activation.ServiceConfig) {
		assert.Equal(c, activation.ScaledObject, config.Scale.Target.Kind)
		assert.Empty(c, config.Scale.Metric)
	})

	h.Apply(base, annotate(serving.UseActivatorAnnotation, "false"), predictor("minReplicas: 0"))
	h.awaitCondition(serving.Sleeping, "False", serving.ReasonUnsupported, serving.UseActivatorAnnotation)
	harness.Await[hpa](h, "m-predictor")
	harness.Await(h, "m-predictor", selects("isvc.m-predictor"))
}

func TestRoutesWaitForAModelToWake(t *testing.T) {
	h := start(t)
	sleepy, transformer := predictor("minReplicas: 0"), "spec: {transformer: {minReplicas: 0, containers: [{name: kserve-container, image: t}]}}"
	activator := h.StartActivator()
	h.Apply(baseGraph, private, steps("{serviceName: m}"))
	h.serve(sleepy)
	harness.Await(h, "g", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Contains(c, d.Spec.Template.Spec.Containers[0].Args[1], `"serverWrite":360`)
	})
	h.Configure("openshift", `{"route": true}`)
	harness.Await(h, "m", func(c *assert.CollectT, route *thirdparty.Route) {
		assert.Equal(c, "360s", route.Annotations["haproxy.router.openshift.io/timeout"])
	})

	h.Configure("ingress", fmt.Sprintf(`{"enableGatewayApi": true, "kserveIngressGateway": "%s/g"}`, h.Namespace))
	awaitTimeout := func(name string, want gatewayv1.Duration) {
		t.Helper()
		harness.Await(h, name, func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
			assert.Equal(c, want, *route.Spec.Rules[0].Timeouts.Request)
		})
	}
	awaitTimeout("m", "360s")
	h.Patch(activator, "metadata: {labels: {"+activation.WakeTimeoutLabel+": 10m}}")
	awaitTimeout("m", "660s")
	h.Apply(base, sleepy, transformer, annotate(serving.WakeTimeoutAnnotation, "100"))
	awaitTimeout("m-transformer", "260s")
	awaitTimeout("m-predictor", "160s")
	h.Apply(base, sleepy, predictor("timeout: 7"))
	awaitTimeout("m", "7s")
	h.Apply(base)
	awaitTimeout("m", "60s")
}

func TestADivertedServiceTargetsTheActivatorsPort(t *testing.T) {
	h := start(t)
	activator, sleepy := h.StartActivator(), predictor("minReplicas: 0")
	target := func(want int32) func(*assert.CollectT, *corev1.Service) {
		return func(c *assert.CollectT, s *corev1.Service) { assert.Equal(c, want, s.Spec.Ports[0].TargetPort.IntVal) }
	}
	h.Apply(base, sleepy)
	h.run(harness.Await[appsv1.Deployment](h, "m-predictor"))
	h.Enter("m-predictor")
	h.Patch(harness.Await[discoveryv1.EndpointSlice](h, "m-predictor-entry"),
		"{ports: [{name: m-predictor, port: 20001}], endpoints: [{addresses: [192.0.2.1], targetRef: {kind: Pod, name: activator}}]}")
	harness.Await(h, "m-predictor", target(20001))
	h.AwaitActivatorConfig("m-predictor", func(c *assert.CollectT, config activation.ServiceConfig) {
		assert.Equal(c, "m", config.PodLabels["serving.kserve.io/inferenceservice"])
	})

	// A canary keeps the ports that the Service has.
	h.Apply(base, sleepy, version("2"), percent(10))
	harness.Await(h, "m-predictor-alt-pods", target(8080))
	h.Settle()
	harness.Await(h, "m-predictor-pods", target(8080))
	harness.Await(h, "m-predictor", target(20001))
	assert.Empty(t, harness.Writes(h.During(h.Restart)))
	require.NoError(t, h.Admin.Delete(h.Ctx, activator))
	harness.Await(h, "m-predictor", target(8080))
}
