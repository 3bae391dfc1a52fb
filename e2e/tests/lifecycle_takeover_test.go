//go:build e2e

package tests

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/release"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

const revisionAnnotation = "berth.serving.kserve.io/schema-revision"

// TestATakeoverKeepsEveryPod follows docs/takeover.md. KServe itself does not run: the test holds
// its leases, and stores its Helm release and its children in the form that it gives them.
func TestATakeoverKeepsEveryPod(t *testing.T) {
	f := newEmptyCluster(t)
	dist := f.distribution()
	require.NoError(t, env.InstallRelease(t.Context(), "kserve-crd", f.kserveCRDChart()))
	leases := f.holdKServesLeases()
	require.NoError(t, env.PrepareNamespace(t.Context(), f.namespace))
	f.startPeer()
	values := f.llmValues()
	values["Initializer"], values["Router"], values["Peer"] = f.load(image.StorageInitializer), f.load(image.Router), f.load(image.Peer)
	values["File"] = stack.HTTPURL(f.key("iris/" + softmax.FileName))
	f.leaveAsKServe("kserve-running.yaml", values)
	for _, url := range []string{"http://echo-predictor/echo", "http://relay", llmURL("chat")} {
		f.startTraffic(url, 1)
	}
	crds := f.crdUIDs()
	require.Contains(t, f.berth(0, "doctor"), "A takeover keeps the pods")

	t.Log("Berth is installed beside KServe, and waits")
	require.NoError(t, dist.install(t.Context(), release.Umbrella, "--skip-crds",
		"--set", "runtimes.enabled=false,llmisvc-manager.presets.install=false,llmisvc-manager.replicas=1,isvc-manager.replicas=1"))
	require.NoError(t, env.WaitForWebhooks(t.Context()))
	f.waitForLog(stack.ManagerRelease, "KServe's manager has the lease")
	f.waitForLog(stack.LLMRelease, "KServe's manager has the lease")
	f.leaveAsKServe("kserve-injected.yaml", values) // its pod gets the model only through Berth's webhook
	iris := &v1beta1.InferenceService{ObjectMeta: f.meta("iris")}
	f.startTraffic(predictURL(iris), 1)
	require.NoError(t, env.Get(t.Context(), client.ObjectKeyFromObject(iris), iris))
	require.Empty(t, iris.Status.Conditions)
	pods := f.ownPodRuns()
	require.Len(t, pods, 5)

	t.Log("KServe stops, and Helm forgets it")
	for _, lease := range leases {
		f.edit(lease, func() { lease.Spec.LeaseDurationSeconds = new(int32(1)) })
	}
	f.kubectl("delete", "secrets", "--namespace", stack.BerthNamespace, "--selector", "owner=helm,name=kserve-crd")
	echo := &v1beta1.InferenceService{ObjectMeta: f.meta("echo")}
	for _, service := range []*v1beta1.InferenceService{iris, echo} {
		f.waitUntilSettled(service)
		require.Equal(t, "InheritedFromKServe", service.Status.Condition(v1beta1.TemplatePending).Reason)
	}
	f.waitUntilGraphIsReady(&v1alpha1.InferenceGraph{ObjectMeta: f.meta("relay")})
	f.waitUntilLLMSettles(&v1alpha2.LLMInferenceService{ObjectMeta: f.meta("chat")})
	require.NoError(t, env.WaitForLLMWebhooks(t.Context()), "conversion has passed to Berth")

	t.Log("Berth's runtimes and presets replace KServe's")
	upgrade := []string{"upgrade", release.Umbrella, dist.chart(release.Umbrella), "--reuse-values", "--take-ownership",
		"--set", "runtimes.enabled=true,llmisvc-manager.presets.install=true"}
	// Helm 3 does not apply server-side, so it meets no conflict and has no such flag.
	if !strings.HasPrefix(f.helm("version", "--short"), "v3") {
		upgrade = append(upgrade, "--force-conflicts")
	}
	f.helm(upgrade...)
	f.requireRightAnswers(iris)
	f.requireNoFailedRequest()
	require.Equal(t, pods, f.ownPodRuns())
	require.Equal(t, crds, f.crdUIDs())
	require.NotEmpty(t, f.kubectl("get", "crd", "inferenceservices.serving.kserve.io", "--output", "jsonpath={.metadata.annotations."+strings.ReplaceAll(revisionAnnotation, ".", `\.`)+"}"))
	var replicaSets appsv1.ReplicaSetList
	require.NoError(t, env.List(t.Context(), &replicaSets, client.InNamespace(f.namespace)))
	require.Len(t, replicaSets.Items, 4, "no rollout has begun")

	t.Log("An edit leaves nothing of KServe's template, and a deletion passes KServe's finalizer")
	old := f.onlyPod(iris)
	f.edit(iris, func() { iris.Spec.Predictor.Model.Env = []corev1.EnvVar{{Name: "FRESH", Value: "1"}} })
	require.NoError(t, env.Delete(t.Context(), echo))
	f.waitUntilGone(echo)
	f.waitUntilGone(&old)
	f.requireRightAnswers(iris)
	deployment := f.kubectl("get", "deployment", predictorName(iris), "--namespace", f.namespace, "--output", "yaml")
	require.Contains(t, deployment, "FRESH")
	require.NotContains(t, deployment, "STALE")
}

// kserveCRDChart returns a chart that has CRDs among its templates, so that Helm would delete them with it.
func (f *fixture) kserveCRDChart() string {
	dir := f.t.TempDir()
	crds, err := os.ReadFile(f.distribution().path(release.CRDsFile))
	require.NoError(f.t, err)
	crds = regexp.MustCompile(`(?m)^ +`+regexp.QuoteMeta(revisionAnnotation)+`: .*\n`).ReplaceAll(crds, nil)
	require.NoError(f.t, errors.Join(
		os.Mkdir(filepath.Join(dir, "templates"), 0o700),
		os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: kserve-crd, version: 0.18.0}"), 0o600),
		os.WriteFile(filepath.Join(dir, "templates", "crds.yaml"), bytes.ReplaceAll(crds, []byte("{{"), []byte(`{{"{{"}}`)), 0o600),
	))
	return dir
}

func (f *fixture) holdKServesLeases() (leases []*coordinationv1.Lease) {
	for _, name := range []string{isvcLease, "llminferenceservice-kserve-controller-manager"} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: stack.BerthNamespace, Name: name}}
		require.NoError(f.t, client.IgnoreNotFound(env.Delete(f.t.Context(), lease)))
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("kserve-0_1"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())}
		f.create(lease)
		f.t.Cleanup(func() { require.NoError(f.t, env.Delete(context.WithoutCancel(f.t.Context()), lease.DeepCopy())) })
		leases = append(leases, lease)
	}
	return leases
}

// leaveAsKServe creates a file's objects as KServe's field manager. A child belongs to the resource before it.
func (f *fixture) leaveAsKServe(file string, values any) {
	objects, err := kube.Render(f.testdata(file), values)
	require.NoError(f.t, err)
	var owner *unstructured.Unstructured
	for _, object := range objects {
		if object.GetNamespace() == "" {
			object.SetNamespace(f.namespace)
		}
		if strings.HasPrefix(object.GetAPIVersion(), "serving.kserve.io/") {
			owner = object
		} else {
			object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		}
		require.NoError(f.t, env.Create(f.t.Context(), object, client.FieldOwner("manager")))
	}
}

func (f *fixture) waitForLog(component, text string) {
	f.eventually(component+" to log "+text, func(ctx context.Context) error {
		log, err := env.Kubectl(ctx, "logs", "deployment/berth-"+component, "--namespace", stack.BerthNamespace)
		if err == nil && !strings.Contains(log, text) {
			return errors.New(log)
		}
		return err
	})
}
