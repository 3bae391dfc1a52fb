package llmisvc_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func kserveLabels(component, more string) string {
	return fmt.Sprintf("{app.kubernetes.io/name: m, app.kubernetes.io/part-of: llminferenceservice, app.kubernetes.io/component: llminferenceservice-%s, %s}", component, more)
}

func kservePod(labels string) string {
	return `{metadata: {labels: ` + labels + `}, spec: {containers: [{name: main, image: "vllm:0", resources: {}, env: [{name: STALE, value: x}]}]}}`
}

func TestATakeoverChangesNoTemplateUntilTheOwnerEdits(t *testing.T) {
	h := start(t)
	h.Stop()
	labels := kserveLabels("workload", "kserve.io/component: workload, llm-d.ai/role: both, team: a")
	owner := h.LeftByKServe(nil, base, spec("labels: {team: a}"), "metadata: {finalizers: [serving.kserve.io/llmisvc-finalizer]}")
	deployment := h.LeftByKServe(owner, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: m-kserve, labels: `+labels+`},
		spec: {replicas: 2, selector: {matchLabels: `+labels+`}, template: `+kservePod(labels)+`}}`)
	service := h.LeftByKServe(owner, `{apiVersion: v1, kind: Service, metadata: {name: m-kserve-workload-svc, labels: `+kserveLabels("workload", "")+`},
		spec: {selector: {app.kubernetes.io/name: m, app.kubernetes.io/part-of: llminferenceservice, kserve.io/component: workload}, ports: [{name: https, port: 8000}]}}`)
	h.StartManager()
	h.AwaitAdopted(deployment, service)
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-kserve"))
	h.awaitReady("True", "")
	assert.Equal(t, "https", harness.Await[corev1.Service](h, service.GetName()).Spec.Ports[0].Name)
	svc := h.awaitCondition(v1beta1.TemplatePending, "True", revision.ReasonInherited)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Patch(svc, spec("template: {containers: [{name: main, image: 'vllm:1'}]}"))
	d := harness.Await(h, "m-kserve", image("vllm:1"))
	assert.NotContains(t, fmt.Sprint(d.Spec.Template), "STALE")
	assert.EqualValues(t, 2, *d.Spec.Replicas)

	require.NoError(t, h.Admin.Delete(h.Ctx, svc))
	harness.AwaitGone[v1alpha2.LLMInferenceService](h, "m")
}

func TestATakeoverKeepsAGroupsTemplates(t *testing.T) {
	h := start(t)
	h.Stop()
	owner := h.LeftByKServe(nil, base, spec("replicas: 1, worker: {}, parallelism: {data: 2, dataLocal: 1}"))
	group := h.LeftByKServe(owner, `{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: m-kserve-mn, labels: `+kserveLabels("workload-worker", "")+`},
		spec: {replicas: 1, leaderWorkerTemplate: {size: 2, restartPolicy: RecreateGroupOnPodRestart,
		leaderTemplate: `+kservePod(kserveLabels("workload-leader", "kserve.io/component: workload"))+`, workerTemplate: `+kservePod(kserveLabels("workload-worker", ""))+`}}}`)
	h.StartManager()
	h.AwaitAdopted(group)

	h.Patch(h.awaitCondition(v1beta1.TemplatePending, "True", revision.ReasonInherited), annotate(v1beta1.ReleaseAnnotation, "1"))
	harness.Await(h, "m-kserve-mn", func(c *assert.CollectT, l *lwsv1.LeaderWorkerSet) {
		assert.NotContains(c, fmt.Sprint(l.Spec.LeaderWorkerTemplate.LeaderTemplate, l.Spec.LeaderWorkerTemplate.WorkerTemplate), "STALE")
	})
}
