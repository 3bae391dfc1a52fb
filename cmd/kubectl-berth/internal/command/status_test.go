package command_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/status"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

const outOfMemory = `{containerStatuses: [{name: kserve-container, image: i, imageID: i, ready: false, restartCount: 2,
	state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`

func TestStatusFollowsAGraphToTheFailingPod(t *testing.T) {
	h := start(t)
	h.Apply(graph)
	awaitGraph := func(reason string) {
		harness.Await(h, "g", func(c *assert.CollectT, g *v1alpha1.InferenceGraph) {
			harness.HasCondition(c, g, &g.Status.Status, serving.Ready, "False", reason)
		})
	}
	awaitGraph("ServiceNotFound")
	contains(t, h.berth(1, "status g"), "InferenceGraph g: Failing", "Create the InferenceService", "└─ InferenceService m  Failing  does not exist")

	h.Apply(service)
	pod := h.RunPod(harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template, outOfMemory)
	h.await(serving.Ready, "False", "OutOfMemory")
	awaitGraph("ServiceNotReady")
	out := h.berth(1, "status ig g")
	contains(t, out, "InferenceGraph g: Failing\nCause:  OutOfMemory, in Pod "+pod.Name, "kubectl edit isvc/m -n "+h.Namespace,
		"   ├─ Deployment m-predictor  Progressing  0/1 ready", "Pod "+pod.Name+"  Failing  OutOfMemory, restarts: 2")
	assert.NotContains(t, out, "\x1b")

	var report status.Report
	require.NoError(t, json.Unmarshal([]byte(h.berth(1, "status isvc/m -o json")), &report))
	assert.Equal(t, "OutOfMemory", report.Cause.Reason)
	assert.Regexp(t, h.Namespace+` +isvc/m +Failing +OutOfMemory: container`, h.berth(0, "status -A"))
	contains(t, h.berth(0, "status own"), "ServingRuntime own: Present", "InferenceService m  Failing", "Pod "+pod.Name)
}

func TestStatusWatchEndsWhenTheServiceIsReady(t *testing.T) {
	h := start(t)
	h.Apply(service)
	h.await(serving.Ready, "Unknown", "Starting")
	contains(t, h.berth(1, "status m -w --timeout 50ms"), "timed out after 50ms")

	out, code := h.background(t.Context(), "status m --watch")
	testenv.Eventually(t, func(c *assert.CollectT) { contains(c, out.String(), "InferenceService m: Progressing", "0/1 ready") })
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-predictor"))
	assert.Equal(t, 0, <-code)
	contains(t, out.String(), "---\nInferenceService m: Ready\nURL:    http://m-")

	h.Apply(service, "metadata: {annotations: {serving.kserve.io/stop: 'true'}}")
	h.await(serving.Ready, "False", "Stopped")
	contains(t, h.berth(1, "status m -w"), "InferenceService m: Stopped", "serving.kserve.io/stop-")
}

func TestStatusNamesAManagerThatIsDown(t *testing.T) {
	h := start(t)
	h.install("isvc-manager", "v0.2.0", 0)
	h.Stop()
	h.LeftByKServe(nil, service)
	contains(t, h.berth(1, "status m"), "ManagerUnavailable, in deployment/berth-isvc-manager")

	h.Apply(`{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, metadata: {name: m}, spec: {model: {uri: "hf://a/b"}}}`)
	contains(t, h.berth(2, "status m"), "say isvc/m or llmisvc/m")
	contains(t, h.berth(1, "status LLMInferenceServices.serving.kserve.io/m"), "no llmisvc-manager works on this resource")
}

func TestStatusShowsACachesNodes(t *testing.T) {
	h := start(t)
	cache := h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNamespaceCache, metadata: {name: c},
		spec: {sourceModelUri: "s3://b/m", modelSize: 1Gi, nodeGroups: [gpu]}}`)
	h.Report(cache, `{observedGeneration: 1, nodeStatus: {a: NodeDownloaded, b: NodeDownloading},
		conditions: [{type: Ready, status: Unknown, reason: Downloading, message: on its way}]}`)
	node := h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNode, metadata: {name: b}, spec: {localModels: []}}`)
	h.Report(node, `{modelStatus: {`+h.Namespace+`/c: ModelDownloading},
		copies: {`+string(modelcache.CopyOf(h.Namespace, "s3://b/m"))+`: {state: ModelDownloading, bytes: 1024, totalBytes: 4096}}}`)
	for name, code := range map[string]int{"c": 1, "localmodelnode/b": 0} {
		contains(t, h.berth(code, "status "+name), "LocalModelNode a  Ready", "LocalModelNode b  Progressing  1.0 KiB of 4.0 KiB")
	}
}

func TestATenantSeesWhatItMayRead(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r},
		rules: [{apiGroups: [serving.kserve.io, apps], resources: [inferenceservices, servingruntimes, deployments], verbs: [get, list]}]}`)
	h.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: tenant}]}`)
	user, err := h.Env.AddUser(envtest.User{Name: "tenant"}, nil)
	require.NoError(t, err)
	kubeconfig, err := user.KubeConfig()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(h.kubeconfig, kubeconfig, 0o600))

	contains(t, h.berth(0, "status m"), "Deployment m-predictor  Ready", "left out: HorizontalPodAutoscaler, Ingress, Pod, Service")
	contains(t, h.berth(1, "diff -f -", service+"    maxReplicas: 4\n"), "no pod restarts", "you may not read these")
	contains(t, h.berth(0, "doctor"), "You may not read enough to check the CRDs")
}

func TestNamesAreCompletedAndMistakesExplained(t *testing.T) {
	h := start(t)
	h.serve()
	for typed, want := range map[string]string{"": "m\n:4\n", "servingruntime/": "servingruntime/own\n:4\n", "x": ":4\n"} {
		out, _ := run(t, 0, "", append(append([]string{"__complete"}, h.args("status")...), typed)...)
		assert.Equal(t, want, out)
	}
	for line, want := range map[string]string{
		"status nothing":            `there is no resource of Berth's named "nothing"`,
		"status pod/m":              `"pod" is not a kind that this command takes`,
		"status isvc/../x":          "is not a name that a resource can have",
		"status m -A":               "use -n",
		"status m -o wide":          "use json or yaml",
		"status m --context other":  `context "other" does not exist`,
		"stauts":                    "status",
		"rollout undo":              `unknown command "undo"`,
		"render m.yaml":             "with -f",
		"predict m -d {":            "the request is not JSON",
		"predict m -d [] -H broken": "'Name: value'",
		"predict m -d []":           "m has no ready pod; see kubectl berth status isvc/m",
	} {
		contains(t, h.berth(2, line), want)
	}
}
