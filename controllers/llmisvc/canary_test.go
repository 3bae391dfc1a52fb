package llmisvc_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const crashed = `containerStatuses: [{name: main, state: {terminated: {exitCode: 1, message: "CUDA out of memory"}}}]`

// run gives each Deployment a ready pod, and returns the pods' labels.
func (h *fixture) run(names ...string) (all []labels.Set) {
	h.T.Helper()
	for _, name := range names {
		d := h.RollOut(harness.Await[appsv1.Deployment](h, name))
		all = append(all, h.RunPod(d.Spec.Template, harness.ReadyPod).Labels)
	}
	return all
}

func (h *fixture) awaitBackends(want ...string) {
	h.T.Helper()
	harness.Await(h, "m-kserve-route", func(c *assert.CollectT, route *gatewayv1.HTTPRoute) {
		var got []string
		for _, b := range route.Spec.Rules[0].BackendRefs {
			got = append(got, fmt.Sprint(b.Name, " ", *b.Weight))
		}
		assert.Equal(c, want, got)
	})
}

// selects returns which of some pods a pool has.
func (h *fixture) selects(pool string, pods []labels.Set) (each []bool) {
	h.T.Helper()
	wanted := labels.Set{}
	for key, value := range harness.Await[inferencev1.InferencePool](h, pool).Spec.Selector.MatchLabels {
		wanted[string(key)] = string(value)
	}
	for _, pod := range pods {
		each = append(each, wanted.AsSelector().Matches(pod))
	}
	return each
}

func prefillImage(name string) string {
	return spec("prefill: {template: {containers: [{name: main, image: " + name + "}]}}")
}

func TestDecodeAndPrefillAreOneRevision(t *testing.T) {
	h := start(t)
	h.addGateway("example.com/gw")
	h.Apply(base, spec(scheduled), prefillImage("one"))
	stable := h.run("m-kserve", "m-kserve-prefill", "m-kserve-router-scheduler")
	h.acceptPool("m-inference-pool")
	h.awaitCondition("WorkloadsReady", "True", "")

	h.Apply(base, spec(scheduled), prefillImage("two"), spec("canaryTrafficPercent: 20"))
	canary := h.run("m-kserve-alt", "m-kserve-router-scheduler-alt")
	h.awaitCondition(v1beta1.CanaryReady, "Unknown", v1beta1.ReasonCanaryStarting, "prefill")
	canary = append(canary[:1], h.run("m-kserve-prefill-alt")...)
	h.awaitCondition(v1beta1.CanaryReady, "True", v1beta1.ReasonSplitting)
	h.awaitBackends("m-inference-pool 80", "m-inference-pool-alt 20")
	pods := slices.Concat(stable[:2], canary)
	assert.Equal(t, []bool{true, true, false, false}, h.selects("m-inference-pool", pods))
	assert.Equal(t, []bool{false, false, true, true}, h.selects("m-inference-pool-alt", pods))
	assert.Contains(t, fmt.Sprint(harness.Await[appsv1.Deployment](h, "m-kserve-router-scheduler-alt").Spec.Template.Spec.Containers[0]), "m-inference-pool-alt")
	revisions := offer.Of(harness.Await[corev1.Service](h, "m-kserve-workload-svc")).Revisions
	require.Len(t, revisions, 2)
	assert.NotEqual(t, revisions[0].Picker, revisions[1].Picker)
	harness.Await(h, "m-kserve-prefill", image("one"))

	promoted := harness.Await(h, "m-kserve-prefill-alt", image("two"))
	h.Apply(base, spec(scheduled), prefillImage("two"))
	h.awaitBackends("m-inference-pool-alt 1")
	harness.AwaitGone[appsv1.Deployment](h, "m-kserve-prefill")
	harness.AwaitGone[appsv1.Deployment](h, "m-kserve")
	harness.AwaitGone[inferencev1.InferencePool](h, "m-inference-pool")
	assert.Equal(t, promoted.Spec.Template, harness.Await[appsv1.Deployment](h, "m-kserve-prefill-alt").Spec.Template)
}

func TestACrashOfPrefillRollsDecodeBackToo(t *testing.T) {
	h := start(t)
	h.Apply(base, prefillImage("one"))
	h.run("m-kserve", "m-kserve-prefill")
	h.awaitReady("True", "")
	edit := []string{prefillImage("two"), spec("rollout: {steps: [{percent: 10, approval: true}]}")}
	h.Apply(base, edit...)
	h.run("m-kserve-alt")
	h.RunPod(harness.Await[appsv1.Deployment](h, "m-kserve-prefill-alt").Spec.Template, crashed)
	svc := h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonCanaryFailed, "prefill workload: ", "CUDA out of memory")
	assert.Equal(t, kstatus.FailedStatus, h.Verdict(svc))
	harness.AwaitGone[appsv1.Deployment](h, "m-kserve-alt")
	harness.AwaitGone[appsv1.Deployment](h, "m-kserve-prefill-alt")

	backup := h.LoseCluster("serving.kserve.io/v1alpha2 LLMInferenceService", "apps/v1 Deployment", "apps/v1 ControllerRevision")
	h.Restore(backup, false, "LLMInferenceService", "ControllerRevision")
	h.awaitCondition(v1beta1.CanaryReady, "False", v1beta1.ReasonCanaryFailed)
	harness.Await(h, "m-kserve-prefill", image("one"))
}

func TestGroupsOfPodsHaveACanary(t *testing.T) {
	h := start(t)
	h.Apply(base, spec(groupsOfTwo))
	before := h.rollOutGroups("m-kserve-mn")
	h.awaitReady("True", "")
	h.Apply(base, spec(groupsOfTwo), spec("canaryTrafficPercent: 50, worker: {containers: [{name: main, image: next}]}"))
	h.awaitCondition(v1beta1.CanaryReady, "Unknown", v1beta1.ReasonCanaryStarting)
	groups := h.rollOutGroups("m-kserve-mn-alt").Spec.LeaderWorkerTemplate
	assert.Equal(t, "next", groups.WorkerTemplate.Spec.Containers[0].Image)
	h.RunPod(*groups.LeaderTemplate, harness.ReadyPod)
	h.RunPod(groups.WorkerTemplate, harness.ReadyPod)
	h.awaitCondition(v1beta1.CanaryReady, "True", v1beta1.ReasonSplitting)
	assert.Equal(t, before.Spec, harness.Await[lwsv1.LeaderWorkerSet](h, "m-kserve-mn").Spec)

	err := h.Admin.Patch(h.Ctx, h.Parse(base), client.RawPatch("application/merge-patch+json", h.JSON(spec("prefill: {}"))))
	assert.ErrorContains(t, err, "cannot be a canary")
}

func TestAdaptersChangeWithoutARestartWhereTheEngineCan(t *testing.T) {
	h := start(t)
	adapters := func(list string) string { return spec("model: {lora: {adapters: [" + list + "]}}") }
	const sql, chat = "{name: sql, uri: 'hf://a/sql'}", "{name: chat, uri: 's3://b/chat'}"
	before := h.serve(adapters(sql)).Spec.Template
	require.NotNil(t, podspec.Container(before.Spec.InitContainers, sidecarapi.AdapterContainer))
	h.Apply(base, adapters(sql+","+chat))
	harness.Await(h, "m-kserve-adapters", func(c *assert.CollectT, s *corev1.Secret) {
		assert.Contains(c, string(s.Data[before.Labels[render.AdapterListLabel]]), "s3://b/chat")
	})
	h.awaitCondition("AdaptersReady", "Unknown", "NoPods")
	assert.Equal(t, before, harness.Await[appsv1.Deployment](h, "m-kserve").Spec.Template)

	warnings := h.Warnings(func(user client.Client) error {
		return user.Create(h.Ctx, h.Parse(base, "metadata: {name: other}", adapters(sql), spec("engine: llamacpp")))
	})
	assert.Contains(t, fmt.Sprint(warnings), "ordinary rollout, which replaces the pods, since the engine llamacpp loads adapters only at its start")
}

func TestAnEngineIsOneConfig(t *testing.T) {
	h := start(t)
	h.Apply(base, spec("engine: sglang, parallelism: {tensor: 2}"))
	assert.Contains(t, fmt.Sprint(harness.Await[appsv1.Deployment](h, "m-kserve").Spec.Template.Spec.Containers[0].Args), "--tp-size 2")

	h.Apply(base, spec("engine: fourth, parallelism: {tensor: 2}"))
	h.awaitReady("False", "ConfigNotFound", "config-llm-engine-fourth")
	h.Apply(config, "metadata: {name: kserve-config-llm-engine-fourth}", spec(`engine: fourth, template: {containers: [{name: main, image: fourth, command: [serve4]}]},
		engineProfile: {command: serve4, flags: {tensor: ["--shards={value}"]}, metrics: {waiting: [fourth_queue]}}`))
	server := harness.Await(h, "m-kserve", image("fourth")).Spec.Template.Spec.Containers[0]
	assert.Equal(t, []string{"serve4", "--shards=2"}, append(server.Command, server.Args...))
	harness.Await(h, "m-kserve-workload-svc", func(c *assert.CollectT, s *corev1.Service) {
		require.NotNil(c, offer.Of(s).Metrics)
		assert.Equal(c, []string{"fourth_queue"}, offer.Of(s).Metrics.Waiting)
	})
}
