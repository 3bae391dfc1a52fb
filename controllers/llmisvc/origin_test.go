package llmisvc_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const source = "hf://acme/tiny"

func TestPrefillAndDecodeServeOneVersion(t *testing.T) {
	h := start(t)
	h.Apply(base, spec("prefill: {}"))
	decode, prefill := harness.Await[appsv1.Deployment](h, "m-kserve"), harness.Await[appsv1.Deployment](h, "m-kserve-prefill")
	h.RunPod(decode.Spec.Template, harness.Downloaded(source, "one"))
	h.AwaitHeld(prefill.Spec.Template.Spec, source, "one")
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		assert.Len(c, svc.Status.ModelVersions, 2)
	})

	edited := spec("prefill: {annotations: {a: b}}")
	h.Apply(base, edited)
	prefill = h.AwaitNewer(prefill)
	h.AwaitHeld(prefill.Spec.Template.Spec, source, "one")

	h.Apply(base, edited, annotate(origin.RefreshAnnotation, "now"))
	decode, prefill = h.AwaitNewer(decode), h.AwaitNewer(prefill)
	h.RunPod(prefill.Spec.Template, harness.Downloaded(source, "two"))
	h.AwaitHeld(decode.Spec.Template.Spec, source, "two")
}

func TestPrefillAndDecodeMountOneVersionOfACache(t *testing.T) {
	h := start(t)
	h.Configure("localModel", `{"enabled": true}`)
	cache := h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNamespaceCache, metadata: {name: tiny},
		spec: {sourceModelUri: "hf://acme/tiny", modelSize: 1Gi, nodeGroups: [gpus]}}`)
	h.Report(cache, "nodeGroups: [{name: gpus, claimName: tiny-gpus}]")
	h.AwaitCached(harness.Await[v1alpha1.LocalModelNamespaceCache](h, "tiny"))
	h.Apply(base, spec("prefill: {}"))
	decode, prefill := harness.Await[appsv1.Deployment](h, "m-kserve"), harness.Await[appsv1.Deployment](h, "m-kserve-prefill")
	h.Report(cache, "versions: [{name: 0123abcd, state: Current}, {state: Superseded}]")
	h.awaitCondition(v1beta1.TemplatePending, "True", "ModelCacheChanged")

	edited := spec("prefill: {annotations: {a: b}}")
	h.Apply(base, edited)
	prefill = h.AwaitNewer(prefill)
	assert.Empty(t, modelcache.MountOf(&prefill.Spec.Template).Version)

	released := annotate(v1beta1.ReleaseAnnotation, "1")
	h.Apply(base, edited, released)
	for _, d := range []*appsv1.Deployment{decode, prefill} {
		assert.Equal(t, "0123abcd", modelcache.MountOf(&h.AwaitNewer(d).Spec.Template).Version)
	}
	h.Apply(base, edited, released, annotate(serving.StopAnnotation, "true"))
	h.awaitCondition(serving.Ready, "False", "Stopped")
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		assert.Equal(c, []modelcache.Use{{Cache: "tiny", Namespaced: true, Group: "gpus", Version: "0123abcd"}}, modelcache.UsesBy(svc, &svc.Status.Status))
	})
}

func TestPodsFromBeforeAPolicyGetNoNewAdapters(t *testing.T) {
	h := start(t)
	apply := func(first, second string) {
		h.Apply(base, spec(fmt.Sprintf(`model: {lora: {adapters: [{name: %s, uri: "hf://acme/x"}, {name: %s, uri: "hf://acme/y"}]}}`, first, second)))
	}
	awaitList := func(d *appsv1.Deployment, want ...string) {
		harness.Await(h, "m-kserve-adapters", func(c *assert.CollectT, lists *corev1.Secret) {
			var list []sidecarapi.Model
			assert.NoError(c, json.Unmarshal(lists.Data[d.Spec.Template.Labels[render.AdapterListLabel]], &list))
			var names []string
			for _, m := range list {
				names = append(names, m.Name)
			}
			assert.Equal(c, want, names)
		})
	}
	apply("a", "b")
	unchecked := harness.Await[appsv1.Deployment](h, "m-kserve")
	h.AwaitCached(h.RunPod(unchecked.Spec.Template, "phase: Running"))
	h.Apply(harness.SignaturePolicy)
	checked := h.AwaitNewer(unchecked)
	apply("a", "c")
	awaitList(checked, "a", "c")
	awaitList(unchecked, "a")
}

func TestANewPullSecretReachesAModelWithAdapters(t *testing.T) {
	h := start(t)
	h.Apply(base, spec(`model: {uri: "oci+fetch://r.example/m:1", lora: {adapters: [{name: a, uri: "hf://acme/a"}]}}`))
	d := harness.Await[appsv1.Deployment](h, "m-kserve")
	h.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: pull}]}")
	assert.NotNil(t, podspec.EnvVar(podspec.Container(h.AwaitNewer(d).Spec.Template.Spec.InitContainers, "storage-initializer"), origin.PullSecretsVariable))
}

func TestAPolicyCoversALanguageModelsDownloads(t *testing.T) {
	h := start(t)
	h.AwaitCached(h.Apply(harness.SignaturePolicy))
	h.Apply(base, spec(`prefill: {}, template: {containers: [{name: main}], imagePullSecrets: [{name: pull}]},
		model: {lora: {adapters: [{name: a, uri: "oci+fetch://r.example/a:1"}]}}`))
	pod := harness.Await[appsv1.Deployment](h, "m-kserve").Spec.Template.Spec
	for _, name := range []string{"storage-initializer", "adapters"} {
		assert.NotNil(t, podspec.EnvVar(podspec.Container(pod.InitContainers, name), origin.RulesVariable), name)
		assert.Contains(t, podspec.Container(pod.InitContainers, name).Args, "--"+origin.RequireFlag)
	}
	assert.NotNil(t, podspec.EnvVar(podspec.Container(pod.InitContainers, "adapters"), origin.PullSecretsVariable))

	h.Apply(base, spec("router: {scheduler: {tokenizer: {}, config: {inline: {plugins: [{type: precise-prefix-cache-scorer}]}}}}"))
	tokenizer := harness.Await[appsv1.Deployment](h, "m-tokenizer").Spec.Template.Spec.InitContainers[0]
	assert.Contains(t, podspec.EnvVar(&tokenizer, origin.RulesVariable).Value, `"partial":true`)
	assert.NotContains(t, podspec.EnvVar(podspec.Container(pod.InitContainers, "storage-initializer"), origin.RulesVariable).Value, "partial")

	for _, c := range []struct{ fields, phrase string }{
		{"storageInitializer: {enabled: false}", "leave the storage initializer on"},
		{`model: {lora: {adapters: [{name: a, uri: "pvc://claim"}]}}`, "a claim's files"},
		{"template: {containers: [{name: main}], initContainers: [{name: storage-initializer, image: mine}]}", "only Berth's own"},
		{"kvCacheOffloading: {cpu: 1Gi, secondary: [{fileSystem: {pvc: {ref: {name: claim}}}}]}", "could hold other weights"},
	} {
		h.Apply(base, spec(c.fields))
		h.awaitReady("False", signaturepolicy.ReasonUnchecked, "SignaturePolicy signed", c.phrase)
	}
}
