package llmisvc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/contract/origin"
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
