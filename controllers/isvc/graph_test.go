package isvc_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/dataplane/router"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const baseGraph = `
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata: {name: g}
spec:
  nodes:
    root: {routerType: Sequence, steps: [{serviceUrl: "http://a/$(HOME)"}]}
`

// private keeps a graph off the Route API, which the tests' cluster has.
const private = "metadata: {labels: {networking.kserve.io/visibility: cluster-local}}"

func steps(list string) string { return "spec: {nodes: {root: {steps: [" + list + "]}}}" }

func (h *fixture) awaitGraph(status metav1.ConditionStatus, reason string, inMessage ...string) *v1alpha1.InferenceGraph {
	h.T.Helper()
	g := harness.Await(h, "g", func(c *assert.CollectT, g *v1alpha1.InferenceGraph) {
		harness.HasCondition(c, g, &g.Status.Status, serving.Ready, status, reason, inMessage...)
	})
	h.CheckInvariants(&g.Status.Status)
	return g
}

func (h *fixture) awaitGraphURL(want string) {
	h.T.Helper()
	harness.Await(h, "g", func(c *assert.CollectT, g *v1alpha1.InferenceGraph) { assert.Equal(c, want, g.Status.URL) })
}

func routes(url string) func(*assert.CollectT, *appsv1.Deployment) {
	return func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Contains(c, d.Spec.Template.Spec.Containers[0].Args[1], `"serviceUrl":"`+url+`"`)
	}
}

func TestAGraphIsReadyOnlyWhenItsRouterServes(t *testing.T) {
	h := start(t)
	h.Configure("router", `{"headers": {"propagate": ["X-Team", "Authorization"]}}`)
	h.Apply(baseGraph, private, annotate(v1alpha1.MaxBodyAnnotation, "1Mi"), "spec: {minReplicas: 2, maxReplicas: 3}")
	d := harness.Await(h, "g", image("router:1"), routes("http://a/$$(HOME)"))
	assert.Subset(t, d.Spec.Template.Spec.Containers[0].Env,
		[]corev1.EnvVar{{Name: "PROPAGATE_HEADERS", Value: "X-Team,Authorization"}, {Name: "MAX_BODY_BYTES", Value: "1048576"}})
	assert.EqualValues(t, 3, harness.Await[autoscalingv2.HorizontalPodAutoscaler](h, "g").Spec.MaxReplicas)
	h.awaitGraph("Unknown", "Starting")

	h.RunPod(d.Spec.Template, "{containerStatuses: [{name: g, image: i, imageID: '', ready: false, restartCount: 0, state: {waiting: {reason: ErrImagePull, message: denied}}}]}")
	h.awaitGraph("False", "ImagePullFailed", "denied")
	h.RollOut(d)
	assert.Equal(t, "http://g."+h.Namespace+".svc.cluster.local", h.awaitGraph("True", "").Status.URL)
	h.AwaitEvents("InferenceGraphReady", "")
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	require.NoError(t, h.Admin.Delete(h.Ctx, d))
	harness.Await(h, "g", image("router:1"))
	h.Configure("router", `{"image": "router:2"}`)
	harness.Await(h, "g", image("router:2"))

	h.Apply(baseGraph, annotate(serving.StopAnnotation, "true"))
	stopped := h.awaitGraph("False", "Stopped").Status
	assert.True(t, stopped.IsTrue(serving.Stopped))
	assert.Empty(t, stopped.URL)
	harness.AwaitGone[appsv1.Deployment](h, "g")
	harness.AwaitGone[corev1.Service](h, "g")
	harness.AwaitGone[autoscalingv2.HorizontalPodAutoscaler](h, "g")
}

func TestAGraphFollowsItsServices(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph, private, steps("{serviceName: m}"))
	h.awaitGraph("False", "ServiceNotFound", "InferenceService m")
	harness.AwaitGone[appsv1.Deployment](h, "g")

	h.serve()
	address := "http://m-%s." + h.Namespace + ".svc.cluster.local"
	direct := routes(fmt.Sprintf(address, "predictor") + "/v1/models/m:predict")
	h.RollOut(harness.Await(h, "g", direct))
	h.awaitGraph("True", "")

	svc := h.Apply(base, "spec: {transformer: {containers: [{name: t, image: 'pre:1', args: [--model_name, own], env: [{name: PROTOCOL, value: v2}]}]}}")
	h.awaitGraph("Unknown", "ServiceNotReady")
	harness.Await(h, "g", direct) // until the transformer serves
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-transformer"))
	moved := routes(fmt.Sprintf(address, "transformer") + "/v2/models/own/infer")
	h.RollOut(harness.Await(h, "g", moved))
	h.awaitGraph("True", "")

	h.Patch(svc, annotate(serving.StopAnnotation, "true"))
	h.awaitGraph("False", "ServiceNotReady", "InferenceService m is not ready")
	require.NoError(t, h.Admin.Delete(h.Ctx, svc))
	h.awaitGraph("False", "ServiceNotFound")
	harness.Await(h, "g", moved) // Its other branches may still work.

	h.Apply(baseGraph, private, steps("{serviceName: m}"), annotate(v1alpha1.AuthAnnotation, "true"))
	harness.Await(h, "g", moved, guarded)
}

func guarded(c *assert.CollectT, d *appsv1.Deployment) {
	assert.Equal(c, []string{"--enable-auth", "--inferencegraph-name", "g"}, d.Spec.Template.Spec.Containers[0].Args[2:])
}

func TestAnEditThatNamesAMissingServiceRestartsNoRouter(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph, private)
	before := h.RollOut(harness.Await[appsv1.Deployment](h, "g"))
	h.Apply(baseGraph, private, steps("{serviceName: m}"))
	h.awaitGraph("False", "ServiceNotFound")
	assert.Equal(t, before.Spec.Template, harness.Await[appsv1.Deployment](h, "g").Spec.Template)
}

func TestAGraphOnOpenShift(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph)
	d := h.RollOut(harness.Await[appsv1.Deployment](h, "g"))
	route := harness.Await[thirdparty.Route](h, "g-route")
	assert.Equal(t, []string{"", "g", "reencrypt"}, []string{route.Spec.Host, route.Spec.Port.TargetPort.StrVal, route.Spec.TLS.Termination})
	service := harness.Await[corev1.Service](h, "g")
	assert.Equal(t, d.Spec.Template.Spec.Volumes[0].Secret.SecretName, service.Annotations["service.beta.openshift.io/serving-cert-secret-name"])
	assert.Equal(t, "g 8443", service.Spec.Ports[1].Name+" "+service.Spec.Ports[1].TargetPort.String())
	h.awaitGraph("Unknown", "RouteNotAdmitted")

	h.Patch(route, "spec: {host: g.apps.example}")
	h.Report(route, `{ingress: [{host: g.apps.example, conditions: [{type: Admitted, status: "True"}]}]}`)
	assert.Equal(t, "https://g.apps.example", h.awaitGraph("True", "").Status.URL)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Apply(baseGraph, private)
	harness.AwaitGone[thirdparty.Route](h, "g-route")
	h.awaitGraphURL("http://g." + h.Namespace + ".svc.cluster.local")
	assert.Equal(t, d.Spec.Template, harness.Await[appsv1.Deployment](h, "g").Spec.Template)
}

func TestAGraphOnKnative(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph, knative, "spec: {minReplicas: 0, scaleMetric: rps, scaleTarget: 9, timeout: 7}",
		"metadata: {labels: {networking.knative.dev/visibility: cluster-local}}")
	k := harness.Await[thirdparty.KnativeService](h, "g")
	revision := k.Spec.Template
	assert.Subset(t, revision.Annotations, map[string]string{
		"autoscaling.knative.dev/min-scale": "0", "autoscaling.knative.dev/metric": "rps", "autoscaling.knative.dev/target": "9",
	})
	assert.Equal(t, map[string]string{v1alpha1.GraphLabel: "g", "serving.kserve.io/kind": "InferenceGraph"}, revision.Labels)
	assert.Equal(t, serving.ClusterLocal, k.Labels[serving.KnativeVisibilityLabel])
	assert.EqualValues(t, 7, *revision.Spec.TimeoutSeconds)
	assert.Empty(t, h.awaitGraph("Unknown", "Starting").Status.URL)
	h.publish(k, "one")
	url := "http://g." + h.Namespace + ".knative.example"
	g := h.awaitGraph("True", "")
	assert.Equal(t, url, g.Status.URL)

	h.Patch(g, "spec: {timeout: 8}")
	harness.Await(h, "g", func(c *assert.CollectT, g *v1alpha1.InferenceGraph) {
		assert.True(c, g.Status.IsTrue(serving.Reconciling) && g.Status.IsTrue(serving.Ready))
		assert.Equal(c, url, g.Status.URL, "the earlier router still serves")
	})

	h.Apply(baseGraph, private, annotate(serving.DeploymentModeAnnotation, "Standard"))
	harness.Await[appsv1.Deployment](h, "g")
	harness.AwaitGone[thirdparty.KnativeService](h, "g")
}

func TestGraphAdmission(t *testing.T) {
	h := start(t)
	cycle := steps("{nodeName: root}")
	for patch, want := range map[string]string{
		cycle:                                                "the cycle root -> root",
		steps("{nodeName: absent}"):                          `nodeName: Invalid value: "absent"`,
		"metadata: {name: 1st}":                              "metadata.name",
		"spec: {minReplicas: 3, maxReplicas: 2}":             "spec.minReplicas",
		"spec: {routerTimeouts: {serviceClient: -1}}":        "spec.routerTimeouts.serviceClient",
		"spec: {affinity: {nodeAfinity: {}}}":                "spec.affinity.nodeAfinity",
		annotate(v1alpha1.MaxBodyAnnotation, "64m"):          "from 1Ki to 4Gi",
		annotate(serving.AutoscalerClassAnnotation, "keda"):  "autoscalerClass",
		annotate(serving.DeploymentModeAnnotation, "Lambda"): "deploymentMode",
	} {
		assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(baseGraph, patch)), want)
	}
	h.Apply(baseGraph, cycle, "metadata: {labels: {"+testenv.SkipAdmission+": 'true'}}")
	h.awaitGraph("False", "InvalidSpec", "the cycle root -> root")
}

// This runs the router's guard against the real API server.
func TestAGuardedGraphAdmitsThoseWhoMayGetIt(t *testing.T) {
	h := start(t)
	h.Apply(baseGraph, annotate(v1alpha1.AuthAnnotation, "true"))
	harness.Await(h, "g", guarded)

	h.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r},
		rules: [{apiGroups: [serving.kserve.io], resources: [inferencegraphs], resourceNames: [g], verbs: [get]}]}`)
	h.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r},
		roleRef: {kind: Role, name: r}, subjects: [{kind: ServiceAccount, name: reader}]}`)
	token := func(name string) string {
		account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: name}}, &authenticationv1.TokenRequest{}
		require.NoError(t, h.Admin.Create(h.Ctx, account))
		require.NoError(t, h.Admin.SubResource("token").Create(h.Ctx, account, request))
		return request.Status.Token
	}
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer service.Close()
	spec, err := router.ParseSpec(`{"nodes":{"root":{"routerType":"Sequence","steps":[{"serviceUrl":"` + service.URL + `"}]}}}`)
	require.NoError(t, err)
	guard, err := router.NewGuard(h.Env.Config.Host, h.Env.Config.CAData, h.Namespace, "g")
	require.NoError(t, err)
	handler := router.New(spec, router.Options{Guard: guard, Log: zap.NewNop()})
	for token, want := range map[string]int{token("reader"): http.StatusOK, token("stranger"): http.StatusForbidden, "expired": http.StatusUnauthorized} {
		testenv.Eventually(t, func(c *assert.CollectT) {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
			r.Header.Set("Authorization", "Bearer "+token)
			handler.ServeHTTP(w, r)
			assert.Equal(c, want, w.Code, w.Body.String())
		})
	}
}
