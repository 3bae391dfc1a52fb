package isvc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const source = "s3://b/m"

func (h *fixture) awaitVersions(want ...string) {
	h.T.Helper()
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1beta1.InferenceService) {
		var got []string
		for _, v := range svc.Status.ModelVersions {
			assert.Regexp(c, "^m-predictor-[0-9a-f]{8}$", v.Revision)
			got = append(got, v.Source+" "+v.Version)
		}
		assert.ElementsMatch(c, want, got)
	})
}

func TestARevisionKeepsItsVersion(t *testing.T) {
	h := start(t)
	d := h.serve()
	first := h.RunPod(d.Spec.Template, harness.Downloaded(source, "one"))
	h.AwaitHeld(d.Spec.Template.Spec, source, "one")
	h.awaitVersions(source + " one")
	harness.AwaitGone[corev1.Pod](h, h.RunPod(d.Spec.Template, harness.Downloaded(source, "two")).Name)
	h.awaitVersions(source + " one")
	assert.Empty(t, h.During(func() {}))
	assert.Empty(t, harness.Writes(h.During(h.Restart)))
	assert.Equal(t, d.Generation, harness.Await[appsv1.Deployment](h, d.Name).Generation)

	versions := harness.Await[corev1.ConfigMap](h, modelversion.ConfigMapName("InferenceService", "m"))
	require.NoError(t, h.Admin.Delete(h.Ctx, versions))
	h.AwaitHeld(d.Spec.Template.Spec, source, "one")

	h.Apply(base, annotate(origin.RefreshAnnotation, "now"))
	next := h.AwaitNewer(d)
	h.AwaitHeld(next.Spec.Template.Spec, source, "")
	h.RunPod(next.Spec.Template, harness.Downloaded(source, "two"))
	h.awaitVersions(source+" one", source+" two")
	require.NoError(t, h.Admin.Delete(h.Ctx, first))
	h.awaitVersions(source + " two")
}

func TestOnlyTheOwnerChangesTheWeights(t *testing.T) {
	h := start(t)
	d := h.serve()
	pod := h.RunPod(d.Spec.Template, harness.Downloaded(source, "one"))
	h.AwaitHeld(d.Spec.Template.Spec, source, "one")
	require.NoError(t, h.Admin.Delete(h.Ctx, pod))
	for _, change := range []func(){
		func() { h.Apply(harness.SignaturePolicy) },
		func() {
			h.Configure("storageInitializer", `{"cpuRequest": "101m"}`)
			h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged")
			h.Apply(base, annotate(v1beta1.ReleaseAnnotation, "1"))
		},
		func() {
			h.addCache(cacheReady)
			h.Configure("storageInitializer", `{"cpuRequest": "102m"}`)
			h.RunPod(d.Spec.Template, unschedulablePod)
		},
	} {
		change()
		d = h.AwaitNewer(d)
		h.AwaitHeld(d.Spec.Template.Spec, source, "one")
	}
}

func TestAnOwnersContainerCannotReportAVersion(t *testing.T) {
	h := start(t)
	d := h.serve(predictor("initContainers: [{name: own, image: i}]"))
	forged := origin.Versions{{ID: origin.SourceID(source), URI: source, Version: "forged", Signer: "release"}}
	h.RunPod(d.Spec.Template, strings.Replace(harness.Downloaded(source, "one"), "initContainerStatuses: [",
		fmt.Sprintf("initContainerStatuses: [{name: own, image: i, imageID: i, ready: true, restartCount: 0, state: {terminated: {exitCode: 0, message: %q}}}, ", forged), 1))
	h.awaitVersions(source + " one")
}

func TestAPolicyRefusesModelMesh(t *testing.T) {
	h := start(t)
	mesh := annotate("serving.kserve.io/deploymentMode", "ModelMesh")
	h.Apply(base, mesh)
	h.AwaitCached(h.Apply(harness.SignaturePolicy))
	assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(base, mesh, named("later"))), "SignaturePolicy signed requires a signed model, and ModelMesh checks none")
	h.Apply(base, mesh, annotate("a", "b"))
}

func TestPodsFromBeforeAPolicyGetNoNewModels(t *testing.T) {
	h := start(t)
	d := h.serve(multiModel)
	old := h.RunPod(d.Spec.Template, harness.ReadyPod)
	h.Apply(baseModel)
	removed := h.Apply(baseModel, named("b"))
	h.awaitList("a", "b")
	h.AwaitCached(old)

	h.Apply(harness.SignaturePolicy)
	d = h.RollOut(h.AwaitNewer(d))
	h.RunPod(d.Spec.Template, harness.ReadyPod)
	require.NoError(t, h.Admin.Delete(h.Ctx, removed))
	h.Apply(baseModel, "spec: {model: {storageUri: s3://b/unsigned}}")
	h.Apply(baseModel, named("c"))
	h.awaitModel("a", serving.Ready, "False", signaturepolicy.ReasonUnchecked)
	h.awaitModel("c", serving.Ready, "False", signaturepolicy.ReasonUnchecked)
	assert.NotContains(t, h.awaitList("a").Data[sidecarapi.ModelsFile], "unsigned")

	require.NoError(t, h.Admin.Delete(h.Ctx, old))
	assert.Contains(t, h.awaitList("a", "c").Data[sidecarapi.ModelsFile], "unsigned")
}

func TestARestoredServiceKeepsItsVersion(t *testing.T) {
	h := start(t)
	h.RunPod(h.serve().Spec.Template, harness.Downloaded(source, "one"))
	h.awaitVersions(source + " one")
	backup := h.loseCluster()
	require.NoError(t, h.Admin.DeleteAllOf(h.Ctx, &corev1.ConfigMap{}, client.InNamespace(h.Namespace), client.HasLabels{modelversion.KindLabel}))
	h.Restore(backup, false, "InferenceService")
	h.AwaitHeld(harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template.Spec, source, "one")
	h.awaitVersions(source + " one")
}

func TestSomeoneElsesConfigMapIsLeftAlone(t *testing.T) {
	h := start(t)
	theirs := h.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + modelversion.ConfigMapName("InferenceService", "m") + "}}")
	d := h.serve()
	h.RunPod(d.Spec.Template, harness.Downloaded(source, "one"))
	h.awaitVersions(source + " one")
	h.RunPod(d.Spec.Template, harness.Downloaded(source, "two"))
	h.awaitVersions(source+" one", source+" two")
	h.awaitReady("True", "")
	assert.Equal(t, theirs.GetResourceVersion(), harness.Await[corev1.ConfigMap](h, theirs.GetName()).ResourceVersion)
}

// requireSignatures covers the test's namespace with an administrator's policy.
func (h *fixture) requireSignatures() {
	policy := h.Apply(harness.SignaturePolicy, fmt.Sprintf("{kind: ClusterSignaturePolicy, spec: {namespaces: ['%s*']}}", h.Namespace[:8]))
	h.T.Cleanup(func() { require.NoError(h.T, h.Admin.Delete(h.Ctx, policy)) })
	h.AwaitCached(policy)
}

func rulesOf(t *testing.T, c *corev1.Container) (policies []string) {
	t.Helper()
	require.Contains(t, c.Args, "--require-signature")
	rules, err := origin.ParseRules(podspec.EnvVar(c, origin.RulesVariable).Value)
	require.NoError(t, err)
	for _, rule := range rules {
		policies = append(policies, rule.Policy)
	}
	return policies
}

func TestAPolicyReachesARunningService(t *testing.T) {
	h := start(t)
	pinned := annotate(v1beta1.DisableAutoUpdateAnnotation, "true")
	d := h.serve(pinned)
	h.Apply(harness.SignaturePolicy, "{metadata: {name: others}, spec: {services: [other]}}")
	h.AwaitCached(h.Apply(harness.SignaturePolicy, "{metadata: {namespace: "+h.NewNamespace(h.Namespace+"-b")+"}}"))
	h.requireSignatures()
	d = h.AwaitNewer(d)
	assert.Equal(t, []string{"ClusterSignaturePolicy signed"}, rulesOf(t, &d.Spec.Template.Spec.InitContainers[0]))
	h.Apply(harness.SignaturePolicy, "spec: {services: ['m*']}")
	d = h.AwaitNewer(d)
	assert.Equal(t, []string{"ClusterSignaturePolicy signed", "SignaturePolicy signed"}, rulesOf(t, &d.Spec.Template.Spec.InitContainers[0]))

	h.Apply(base, pinned, predictor("model: {storageUri: 'pvc://claim'}"), annotate(signaturepolicy.Annotation, "forged"))
	h.awaitReady("False", signaturepolicy.ReasonUnchecked, "ClusterSignaturePolicy signed", "a claim")
	h.Apply(base, pinned, annotate("storage.kserve.io/readonly", "false"))
	h.awaitReady("False", signaturepolicy.ReasonUnchecked, "storage.kserve.io/readonly")
	h.AwaitCached(h.Apply(harness.SignaturePolicy, "spec: {signers: [{name: broken, key: BEGIN PUBLIC KEY}]}"))
	h.Apply(base, pinned)
	h.awaitReady("False", signaturepolicy.ReasonInvalid, "SignaturePolicy signed: spec.signers[0].key")
	assert.Equal(t, d.Spec.Template, harness.Await[appsv1.Deployment](h, d.Name).Spec.Template)

	for patch, phrase := range map[string]string{
		"spec: {signers: [{name: a}]}":                                    "exactly one of key, certificate and keyless",
		"spec: {signers: [{name: a, key: BEGIN EC PRIVATE KEY}]}":         "must be a public key",
		"spec: {signers: [{name: a, keyless: {issuer: i, identity: i}}]}": "set trustedRoot",
	} {
		assert.ErrorContains(t, h.Admin.Create(h.Ctx, h.Parse(harness.SignaturePolicy, "metadata: {name: bad}", patch)), phrase)
	}
}

func TestAPolicyCoversTrainedModelsAndCaches(t *testing.T) {
	h := start(t)
	h.requireSignatures()
	h.Apply(base, multiModel, "metadata: {name: many}")
	pod := harness.Await[appsv1.Deployment](h, "many-predictor").Spec.Template.Spec
	assert.Len(t, rulesOf(t, podspec.Container(pod.Containers, "agent")), 1)
	assert.True(t, podspec.Mount(&pod.Containers[0], "/mnt/models").ReadOnly)

	cache := h.addCache(cacheReady)
	h.Report(cache, "revision: cached")
	h.Apply(base)
	d := harness.Await[appsv1.Deployment](h, "m-predictor")
	checker := podspec.Container(d.Spec.Template.Spec.InitContainers, modelmount.CheckerName)
	assert.Len(t, rulesOf(t, checker), 1)
	assert.Equal(t, "m", checker.VolumeMounts[0].SubPath)
	h.RunPod(d.Spec.Template, harness.ReadyPod)
	h.awaitVersions("LocalModelNamespaceCache " + h.Namespace + "/c cached")
	h.Report(cache, "versions: [{state: Current, revision: cached, unverified: true}]")
	h.awaitVersions("LocalModelNamespaceCache " + h.Namespace + "/c unknown")
}

func TestAKnativePodIsCheckedAndHeld(t *testing.T) {
	h := start(t)
	h.requireSignatures()
	h.Apply(base, knative)
	template := harness.Await[thirdparty.KnativeService](h, "m-predictor").Spec.Template
	pod := h.RunPod(corev1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec.PodSpec}, harness.Downloaded(source, "one"))
	assert.Len(t, rulesOf(t, &pod.Spec.InitContainers[0]), 1)
	h.AwaitHeld(pod.Spec, source, "one")
	h.awaitVersions(source + " one")
}

func TestOCIArtifactGetsPullSecretsAndMirrors(t *testing.T) {
	h := start(t)
	h.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: shared}]}")
	image := predictor("imagePullSecrets: [{name: own}], model: {storageUri: 'oci://r.example/m:1'}")
	modelcar := h.serve(image)
	h.Configure("storageInitializer", `{"ociModelMode": "fetch", "ociMirrors": [{"registry": "*", "url": "http://{node}:30020"}]}`)
	h.Settle()
	assert.Equal(t, modelcar.Generation, harness.Await[appsv1.Deployment](h, modelcar.Name).Generation, "a setting restarts nothing")

	h.Apply(base, image, annotate(v1beta1.ReleaseAnnotation, "1"))
	pod := h.AwaitNewer(modelcar).Spec.Template.Spec
	download := &pod.InitContainers[0]
	assert.Equal(t, []string{"oci+fetch://r.example/m:1", "/mnt/models"}, download.Args)
	assert.JSONEq(t, `[{"registry": "*", "url": "http://{node}:30020"}]`, podspec.EnvVar(download, origin.MirrorsVariable).Value)
	assert.Equal(t, "status.hostIP", podspec.EnvVar(download, origin.NodeVariable).ValueFrom.FieldRef.FieldPath)
	mount := podspec.Mount(download, podspec.EnvVar(download, origin.PullSecretsVariable).Value)
	secrets := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })].Projected.Sources
	assert.Equal(t, []string{"own", "shared"}, []string{secrets[0].Secret.Name, secrets[1].Secret.Name})
	assert.Len(t, pod.Containers[0].VolumeMounts, 1, "the server gets no pull secret")
}
