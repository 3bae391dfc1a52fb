package isvc_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

var knative = annotate(serving.DeploymentModeAnnotation, "Serverless")

// publish reports a Knative Service as ready at the given revision, with the traffic that it asks for.
func (h *fixture) publish(k *thirdparty.KnativeService, revision string) {
	h.T.Helper()
	traffic := ""
	for _, t := range k.Spec.Traffic {
		traffic += fmt.Sprintf("{revisionName: %s, percent: %d, latestRevision: %t},", cmp.Or(t.RevisionName, revision), *t.Percent, *t.LatestRevision)
	}
	h.Report(k, fmt.Sprintf(`{observedGeneration: %d, latestCreatedRevisionName: %s, latestReadyRevisionName: %[2]s, traffic: [%s],
		url: "http://%s.%s.knative.example", conditions: [{type: Ready, status: "True"}, {type: RoutesReady, status: "True"}, {type: ConfigurationsReady, status: "True"}]}`,
		k.Generation, revision, traffic, k.Name, k.Namespace))
}

func split(want string) func(*assert.CollectT, *thirdparty.KnativeService) {
	return func(c *assert.CollectT, k *thirdparty.KnativeService) {
		got := ""
		for _, t := range k.Spec.Traffic {
			got += fmt.Sprintf("%s=%d ", cmp.Or(t.RevisionName, "latest"), *t.Percent)
		}
		assert.Equal(c, want+" ", got)
	}
}

func (h *fixture) awaitRolledOut(latest, previous string) {
	h.T.Helper()
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		p := svc.Status.Components[v1beta1.PredictorComponent]
		assert.Equal(c, []string{latest, previous}, []string{p.LatestRolledoutRevision, p.PreviousRolledoutRevision})
	})
}

func TestAFirstKnativeRevisionIsNotReadyBeforeItsRoute(t *testing.T) {
	h := start(t)
	h.Apply(base, knative)
	k := harness.Await[thirdparty.KnativeService](h, "m-predictor")
	h.Report(k, `{observedGeneration: 1, latestCreatedRevisionName: one, latestReadyRevisionName: one, traffic: [{revisionName: one, percent: 100}],
		conditions: [{type: Ready, status: Unknown}, {type: RoutesReady, status: Unknown}, {type: ConfigurationsReady, status: "True"}]}`)
	assert.False(t, h.awaitCondition(v1beta1.LatestDeploymentReady, "True", "").Status.IsTrue(serving.Ready))
	h.publish(k, "one")
	assert.NotEmpty(t, h.awaitReady("True", "").Status.URL)
}

func TestKnativeCanary(t *testing.T) {
	h := start(t)
	h.Apply(base, knative)
	h.publish(harness.Await(h, "m-predictor", split("latest=100")), "one")
	h.awaitReady("True", "")
	h.awaitRolledOut("one", "")

	next := predictor("model: {storageUri: 's3://b/next'}")
	h.Apply(base, knative, next, predictor("canaryTrafficPercent: 10"))
	k := harness.Await(h, "m-predictor", split("latest=10 one=90"))
	assert.True(t, h.awaitCondition(serving.Reconciling, "True", "RollingOut").Status.IsTrue(serving.Ready))
	h.publish(k, "two")
	h.awaitCondition(v1beta1.PredictorReady, "True", "")
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Apply(base, knative, next, predictor("canaryTrafficPercent: 0"))
	h.publish(harness.Await(h, "m-predictor", split("latest=0 one=100")), "two")
	h.Apply(base, knative, next)
	h.publish(harness.Await(h, "m-predictor", split("latest=100")), "two")
	h.awaitRolledOut("two", "one")

	// After the promotion, 0 goes back to the revision before.
	h.Apply(base, knative, next, predictor("canaryTrafficPercent: 0"))
	h.publish(harness.Await(h, "m-predictor", split("latest=0 two=100")), "two")
	harness.Await(h, "m-predictor", split("latest=0 one=100"))
}

func TestKnativeRoutingThroughIstio(t *testing.T) {
	h := start(t)
	h.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: config-domain}, data: {knative.example: ''}}")
	h.Configure("ingress", `{"additionalIngressDomains": ["other.example"], "pathTemplate": "/{{.Name}}"}`)
	service := []string{knative, "spec: {explainer: {art: {type: SquareAttack}}}", annotate("serving.kserve.io/enable-tag-routing", "true")}
	h.Apply(base, service...)
	k := harness.Await[thirdparty.KnativeService](h, "m-predictor")
	assert.Equal(t, "latest", k.Spec.Traffic[0].Tag)
	h.publish(k, "one")
	h.publish(harness.Await[thirdparty.KnativeService](h, "m-explainer"), "one")

	svc := h.awaitReady("True", "")
	local := "m." + h.Namespace + ".svc.cluster.local"
	assert.Equal(t, []string{"http://example.com/m", "http://" + local}, []string{svc.Status.URL, svc.Status.Address.URL})
	assert.True(t, svc.Status.IsTrue("ExplainerRoutesReady") && svc.Status.IsTrue(v1beta1.LatestDeploymentReady))
	assert.Equal(t, []string{local, "m." + h.Namespace + ".knative.example", "m." + h.Namespace + ".other.example", "example.com", "other.example"},
		harness.Await[thirdparty.VirtualService](h, "m").Spec.Hosts)
	assert.Equal(t, corev1.ServiceTypeExternalName, harness.Await[corev1.Service](h, "m").Spec.Type)

	h.Apply(base, append(service, withTransformer)...)
	harness.Await[thirdparty.KnativeService](h, "m-transformer")
	h.Settle()
	harness.Await[corev1.Service](h, "m") // the service keeps answering until its new transformer does

	h.Apply(base, append(service, "metadata: {labels: {networking.knative.dev/visibility: cluster-local}}")...)
	harness.Await(h, "m", func(c *assert.CollectT, v *thirdparty.VirtualService) { assert.Equal(c, []string{local}, v.Spec.Hosts) })

	h.Configure("ingress", `{"disableIstioVirtualHost": true}`)
	harness.AwaitGone[thirdparty.VirtualService](h, "m")
	harness.AwaitGone[corev1.Service](h, "m")
}

func TestKnativePodsGetThePinnedInitializer(t *testing.T) {
	h := start(t)
	h.Apply("{apiVersion: v1, kind: Secret, metadata: {name: storage-config}, stringData: {main: '{\"type\": \"s3\", \"bucket\": \"b\"}'}}")
	h.Apply(base, knative, predictor("model: {storageUri: null, storage: {key: main, path: /m, parameters: {region: eu}}}"),
		annotate("autoscaling.knative.dev/initial-scale", "0"))
	k := harness.Await[thirdparty.KnativeService](h, "m-predictor")
	assert.Empty(t, k.Spec.Template.Spec.InitContainers)
	assert.NotContains(t, k.Spec.Template.Annotations, "autoscaling.knative.dev/initial-scale")
	h.Report(k, "{observedGeneration: 1, latestCreatedRevisionName: one}")

	h.Configure("storageInitializer", `{"image": "initializer:2"}`)
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged")
	template := corev1.PodTemplateSpec{ObjectMeta: k.Spec.Template.ObjectMeta, Spec: k.Spec.Template.Spec.PodSpec}
	template.Labels["serving.knative.dev/revision"] = "one"
	initializer := h.RunPod(template, failedDownload).Spec.InitContainers[0]
	assert.Equal(t, "initializer:1", initializer.Image)
	assert.Equal(t, []string{"s3://b/m", "/mnt/models"}, initializer.Args)
	h.awaitReady("False", "ModelDownloadFailed")

	h.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: config-autoscaler}, data: {allow-zero-initial-scale: 'true'}}")
	harness.Await(h, "m-predictor", func(c *assert.CollectT, k *thirdparty.KnativeService) {
		assert.Equal(c, "0", k.Spec.Template.Annotations["autoscaling.knative.dev/initial-scale"])
	})
}

func TestModelMesh(t *testing.T) {
	h := start(t)
	mesh := []string{annotate(serving.DeploymentModeAnnotation, "ModelMesh"), predictor("model: null, pmml: {storageUri: 's3://b/m'}")}
	h.Apply(base, mesh...)
	svc := h.awaitReady("Unknown", "WaitingForModelMesh")
	assert.NotNil(t, svc.Spec.Predictor.PMML, "ModelMesh reads the predictor as it was written")
	assert.Empty(t, h.During(func() {
		h.Report(svc, `{components: {predictor: {url: "grpc://mesh.ns:8033"}}, conditions: [{type: PredictorReady, status: "True"}, {type: Ready, status: "True"}]}`)
	}), "its status is ModelMesh's")

	h.Apply(base, append(mesh, withTransformer)...)
	k := harness.Await[thirdparty.KnativeService](h, "m-transformer")
	assert.Equal(t, []string{"--protocol", "grpc-v2", "--model_name", "m", "--predictor_host", "mesh.ns:8033", "--http_port", "8080"},
		k.Spec.Template.Spec.Containers[0].Args)
	h.publish(k, "one")
	assert.Equal(t, "http://m."+h.Namespace+".knative.example", h.awaitReady("True", "").Status.URL)
	harness.AwaitGone[thirdparty.KnativeService](h, "m-predictor")

	h.Apply(base, mesh...)
	harness.AwaitGone[thirdparty.KnativeService](h, "m-transformer")
	svc = h.awaitReady("True", "")
	assert.Nil(t, svc.Status.Condition(v1beta1.TransformerReady))
	assert.Equal(t, "grpc://mesh.ns:8033", svc.Status.URL)
}

func TestAnUnknownModeIsRefused(t *testing.T) {
	h := start(t)
	mode := annotate(serving.DeploymentModeAnnotation, "Lambda")
	require.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, mode)), "supported values")
	h.Apply(base, mode, "metadata: {labels: {"+testenv.SkipAdmission+": 'true'}}")
	assert.Empty(t, h.awaitReady("False", "InvalidSpec", `"Lambda" is not a deployment mode`).Status.DeploymentMode, "so it can be corrected")
}

func TestOpenShiftRoutes(t *testing.T) {
	h := start(t)
	h.serve()
	h.Configure("ingress", `{"urlScheme": "https"}`)
	h.Configure("openshift", `{"route": true}`)
	h.awaitReady("Unknown", "RouteNotAdmitted")
	route := harness.Await[thirdparty.Route](h, "m")
	assert.Equal(t, "edge", route.Spec.TLS.Termination)

	h.Report(route, `ingress: [{conditions: [{type: Admitted, status: "False", reason: HostAlreadyClaimed, message: taken}]}]`)
	h.awaitReady("False", "HostAlreadyClaimed", "taken")
	for _, name := range []string{"m", "m-predictor"} {
		h.Report(harness.Await[thirdparty.Route](h, name), `ingress: [{conditions: [{type: Admitted, status: "True"}]}]`)
	}
	assert.Equal(t, "https://"+route.Spec.Host, h.awaitReady("True", "").Status.URL)
	harness.AwaitGone[networkingv1.Ingress](h, "m")
}

func TestKnativeGetsTheDownloadInItsTemplateWhereItAllowsThat(t *testing.T) {
	h := start(t)
	h.Apply(base, knative)
	h.publish(harness.Await[thirdparty.KnativeService](h, "m-predictor"), "one")
	h.awaitCondition(v1beta1.NeedsManager, "True", "ModelMountedByWebhook", "predictor", "config-features")

	h.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: config-features}, data: {kubernetes.podspec-init-containers: Enabled}}")
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged", "spec.initContainers")
	h.Apply(base, knative, annotate(v1beta1.ReleaseAnnotation, "1"))
	k := harness.Await(h, "m-predictor", func(c *assert.CollectT, k *thirdparty.KnativeService) {
		assert.Len(c, k.Spec.Template.Spec.InitContainers, 1)
	})
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		assert.Nil(c, svc.Status.Condition(v1beta1.NeedsManager))
	})
	pod := h.RunPod(corev1.PodTemplateSpec{ObjectMeta: k.Spec.Template.ObjectMeta, Spec: k.Spec.Template.Spec.PodSpec}, "{}")
	assert.Len(t, pod.Spec.InitContainers, 1, "the webhook adds no second one")

	h.Apply(base, knative, predictor("model: {storageUri: 'pvc://models/m'}"))
	h.awaitCondition(v1beta1.NeedsManager, "True", "ModelMountedByWebhook")
}

func TestWhatKnativeLacksIsLeftOutWithAWarning(t *testing.T) {
	h := start(t)
	svc := h.Parse(base, annotate(serving.DeploymentModeAnnotation, "Knative"),
		predictor(`terminationGracePeriodSeconds: 60, serviceAccount: own, model: {lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}}`))
	warnings := strings.Join(h.Warnings(func(user client.Client) error { return user.Create(h.Ctx, svc) }), "\n")
	assert.Contains(t, warnings, "spec.predictor.terminationGracePeriodSeconds")
	assert.Contains(t, warnings, "spec.predictor.model.lifecycle")
	stored, err := json.Marshal(harness.Await[thirdparty.KnativeService](h, "m-predictor").Spec)
	require.NoError(t, err)
	assert.NotRegexp(t, "terminationGracePeriodSeconds|lifecycle", string(stored))
	assert.Contains(t, string(stored), `"serviceAccountName":"own"`)
}
