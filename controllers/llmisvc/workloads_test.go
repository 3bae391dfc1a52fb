package llmisvc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const groupsOfTwo = "worker: {}, parallelism: {pipeline: 2}"

func (h *fixture) rollOutGroups(name string) *lwsv1.LeaderWorkerSet {
	h.T.Helper()
	groups := harness.Await[lwsv1.LeaderWorkerSet](h, name)
	h.Report(groups, fmt.Sprintf("{observedGeneration: %d, replicas: %[2]d, updatedReplicas: %[2]d, readyReplicas: %[2]d}", groups.Generation, *groups.Spec.Replicas))
	return groups
}

func TestASettledServiceCostsNothing(t *testing.T) {
	h := start(t)
	d := h.serve()
	svc := h.awaitURL("http://m-kserve-workload-svc." + h.Namespace + ".svc.cluster.local:8000")
	assert.Equal(t, []v1alpha2.AppliedConfig{{Name: "kserve-config-llm-template", Namespace: h.Namespace, Source: "Preset"}}, svc.Status.AppliedConfigs)
	assert.Equal(t, kstatus.CurrentStatus, h.Verdict(svc))
	assert.Empty(t, svc.Finalizers)
	h.AwaitEvents("LLMInferenceServiceReady", "The service is ready")

	assert.Empty(t, harness.Writes(h.During(func() { h.Patch(d, "metadata: {labels: {other.example/note: x}}") })))
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Patch(d, "spec: {template: {spec: {terminationGracePeriodSeconds: 10}}}")
	harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.EqualValues(c, 60, *d.Spec.Template.Spec.TerminationGracePeriodSeconds)
	})
}

func TestStatusHasThePodsOwnError(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(base, spec("prefill: {}"))
	h.RunPod(harness.Await[appsv1.Deployment](h, "m-kserve-prefill").Spec.Template,
		`initContainerStatuses: [{name: storage-initializer, state: {terminated: {exitCode: 1, message: "no such repository"}}}]`)
	svc := h.awaitReady("False", "ModelDownloadFailed", "prefill: ", "no such repository")
	assert.True(t, svc.Status.IsTrue(v1alpha2.MainWorkloadReady), "the old pod serves")
}

func TestReadyStaysTrueThroughARollout(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(base, spec("labels: {team: b}, template: {containers: [{name: main, image: next}]}"))
	h.Surge(harness.Await(h, "m-kserve", image("next")))
	svc := h.awaitCondition(serving.Reconciling, "True", "RollingOut")
	assert.True(t, svc.Status.IsTrue(serving.Ready))
	assert.Equal(t, kstatus.InProgressStatus, h.Verdict(svc))
}

func TestConfigs(t *testing.T) {
	h := start(t)
	h.Apply(base, spec("baseRefs: [{name: team}]"))
	h.awaitReady("False", "ConfigNotFound", `"team"`)

	h.Apply(config, spec("template: {containers: [{name: main, image: one}]}"))
	h.RollOut(harness.Await(h, "m-kserve", image("one")))
	h.awaitReady("True", "")
	h.Apply(config, spec("template: {containers: [{name: main, image: two}]}"))
	h.RollOut(harness.Await(h, "m-kserve", image("two")))

	h.Apply(base, spec("baseRefs: [{name: absent}]"))
	svc := h.awaitReady("False", "ConfigNotFound")
	assert.Equal(t, kstatus.FailedStatus, h.Verdict(svc))
	assert.Empty(t, svc.Status.AppliedConfigs)
	h.Settle()
	harness.Await(h, "m-kserve", image("two"))
}

func TestAnUpgradeRestartsNothingUntilReleased(t *testing.T) {
	h := start(t)
	running := h.serve()
	h.Installation.InitializerImage = "initializer:2"
	h.Restart()
	preset := harness.Await[v1alpha2.LLMInferenceServiceConfig](h, "kserve-config-llm-template")
	preset.Spec.Template.Containers[0].Image = "next"
	require.NoError(t, h.Admin.Update(h.Ctx, preset))
	h.AwaitCached(preset)
	h.Configure("ingress", `{"enableLLMInferenceServiceTLS": true}`)
	h.Apply(base, spec("replicas: 2, router: {ingress: {}}"), annotate("note", "for people"))
	h.awaitCondition(v1beta1.TemplatePending, "True", "DefaultsChanged", "model server", "enableLLMInferenceServiceTLS", v1beta1.ReleaseAnnotation)
	h.Settle()
	assert.Equal(t, running.Spec.Template, harness.Await[appsv1.Deployment](h, "m-kserve").Spec.Template)

	h.Apply(base, annotate(v1beta1.ReleaseAnnotation, "1"))
	pod := harness.Await(h, "m-kserve", image("next")).Spec.Template.Spec
	assert.Equal(t, "initializer:2", pod.InitContainers[0].Image)
	assert.EqualValues(t, "HTTPS", pod.Containers[0].ReadinessProbe.HTTPGet.Scheme)
	assert.Nil(t, h.awaitURL("https://m-kserve-workload-svc."+h.Namespace+".svc.cluster.local:8000").Status.Condition(v1beta1.TemplatePending))
}

func TestGroups(t *testing.T) {
	h := start(t)
	h.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, annotations: {iam: role}}, imagePullSecrets: [{name: registry}]}`)
	h.Apply(config, spec(groupsOfTwo))
	h.Apply(base, spec("baseRefs: [{name: team}], replicas: 3, prefill: {worker: {}, parallelism: {data: 8, dataLocal: 2}}"))
	assert.EqualValues(t, 2, *h.rollOutGroups("m-kserve-mn").Spec.LeaderWorkerTemplate.Size)
	assert.EqualValues(t, 4, *h.rollOutGroups("m-kserve-mn-prefill").Spec.LeaderWorkerTemplate.SubGroupPolicy.SubGroupSize)
	svc := h.awaitReady("True", "")
	assert.True(t, svc.Status.IsTrue(v1alpha2.WorkerWorkloadReady) && svc.Status.IsTrue(v1alpha2.PrefillWorkerWorkloadReady))
	assert.Nil(t, svc.Status.Condition(v1alpha2.MainWorkloadReady))
	account := harness.Await[corev1.ServiceAccount](h, "m-kserve-mn")
	assert.Equal(t, "registry role", account.ImagePullSecrets[0].Name+" "+account.Annotations["iam"])
	assert.Equal(t, "m-kserve-mn", harness.Await[rbacv1.RoleBinding](h, "m-kserve-mn-rb").Subjects[0].Name)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Apply(config, spec("worker: {}, parallelism: {pipeline: 3}"))
	h.awaitReady("False", "GroupSizeChanged", "groups of 2 pods")
}

func TestTheOldShapeServesUntilTheNewOneDoes(t *testing.T) {
	h := start(t)
	h.serve()
	h.Apply(base, spec("worker: {}, parallelism: {data: 2, dataLocal: 2}"))
	assert.True(t, h.awaitCondition(serving.Reconciling, "True", "RollingOut").Status.IsTrue(serving.Ready))
	h.Settle()
	harness.Await[appsv1.Deployment](h, "m-kserve")
	h.rollOutGroups("m-kserve-mn")
	harness.AwaitGone[appsv1.Deployment](h, "m-kserve")
}

func TestPrefillPodsStayOutOfTheService(t *testing.T) {
	h := start(t)
	role := func(want string) func(*assert.CollectT, *corev1.Service) {
		return func(c *assert.CollectT, s *corev1.Service) { assert.Equal(c, want, s.Spec.Selector["llm-d.ai/role"]) }
	}
	old := h.RunPod(h.serve().Spec.Template, harness.ReadyPod)
	h.AwaitCached(old)
	h.Apply(base, spec("prefill: {}"))
	decode := harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, "m-kserve", d.Spec.Template.Spec.ServiceAccountName)
	})
	h.Settle()
	harness.Await(h, "m-kserve-workload-svc", role(""))
	h.RunPod(decode.Spec.Template, harness.ReadyPod)
	harness.Await(h, "m-kserve-workload-svc", role("decode"))

	h.Apply(base)
	harness.Await(h, "m-kserve-workload-svc", role(""))
	harness.AwaitGone[rbacv1.Role](h, "m-kserve-role")
	harness.AwaitGone[corev1.ServiceAccount](h, "m-kserve")
}

func TestSomeoneElsesObjectIsLeftAlone(t *testing.T) {
	h := start(t)
	h.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: m-kserve-self-signed-certs}, stringData: {mine: "yes"}}`)
	h.Apply(base)
	h.awaitReady("False", "NameTaken", "Secret m-kserve-self-signed-certs")
	assert.Len(t, harness.Await[corev1.Secret](h, "m-kserve-self-signed-certs").Data, 1)
}

func TestAdaptersAndParallelismReachTheEngine(t *testing.T) {
	h := start(t)
	// With several API servers, vLLM takes adapters only at its start.
	pod := h.serve(spec(`parallelism: {tensor: 2, data: 2, dataLocal: 2}, model: {lora: {adapters: [{name: sql, uri: "hf://acme/sql"}, {name: chat, uri: "s3://b/chat"}]}}`)).Spec.Template.Spec
	assert.Equal(t, []string{
		"--tensor-parallel-size", "2", "--data-parallel-size", "2", "--lora-modules",
		"sql=/mnt/lora/0", "publishers/" + h.Namespace + "/models/sql=/mnt/lora/0",
		"chat=/mnt/lora/1", "publishers/" + h.Namespace + "/models/chat=/mnt/lora/1", "--enable-lora",
	}, pod.Containers[0].Args)
	require.Len(t, pod.InitContainers, 3)
	for i, want := range [][]string{{"hf://acme/tiny", "/mnt/models"}, {"hf://acme/sql", "/mnt/lora/0"}, {"s3://b/chat", "/mnt/lora/1"}} {
		assert.Equal(t, want, pod.InitContainers[i].Args)
		assert.Equal(t, podspec.Mount(&pod.InitContainers[i], want[1]).Name, podspec.Mount(&pod.Containers[0], want[1]).Name)
	}
}

func TestAStorageContainerAndTheOwnersSettingsMakeOneContainer(t *testing.T) {
	h := start(t)
	h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, metadata: {name: hub},
  spec: {supportedUriFormats: [{prefix: "hf://"}], container: {name: storage-initializer, image: "hub:1", env: [{name: A, value: cluster}]}}}`)
	h.Apply(base, spec("template: {initContainers: [{name: storage-initializer, env: [{name: B, value: own}]}]}"))
	harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) {
		require.Len(c, d.Spec.Template.Spec.InitContainers, 1)
		download := d.Spec.Template.Spec.InitContainers[0]
		assert.Equal(c, "hub:1", download.Image)
		assert.ElementsMatch(c, []corev1.EnvVar{{Name: "A", Value: "cluster"}, {Name: "B", Value: "own"}}, slices.DeleteFunc(download.Env, func(v corev1.EnvVar) bool { return v.Name == origin.HeldVariable }))
	})
}

func TestCredentials(t *testing.T) {
	h := start(t)
	h.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: models}, secrets: [{name: hub}]}`)
	h.Apply(base, spec("template: {serviceAccountName: models}, router: {scheduler: {config: {inline: {plugins: [{type: precise-prefix-cache-scorer}]}}}}"))
	h.awaitReady("False", "SecretNotFound", "hub")

	h.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: hub}, stringData: {HF_TOKEN: hunter2}}`)
	for name, account := range map[string]string{"m-kserve": "models", "m-kserve-router-scheduler": "m-epp-sa"} {
		harness.Await(h, name, func(c *assert.CollectT, d *appsv1.Deployment) {
			token := podspec.EnvVar(&d.Spec.Template.Spec.InitContainers[0], "HF_TOKEN")
			require.NotNil(c, token)
			assert.Equal(c, "hub "+account, token.ValueFrom.SecretKeyRef.Name+" "+d.Spec.Template.Spec.ServiceAccountName)
			assert.NotContains(c, d.String(), "hunter2")
		})
	}
}

func TestReplicasMountAModelCache(t *testing.T) {
	h := start(t)
	h.Configure("localModel", `{"enabled": true}`)
	cache := h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNamespaceCache, metadata: {name: tiny},
  spec: {sourceModelUri: "hf://acme/tiny", modelSize: 1Gi, nodeGroups: [gpus]}}`)
	h.Report(cache, "nodeGroups: [{name: gpus, claimName: tiny-gpus}]")
	h.AwaitCached(harness.Await[v1alpha1.LocalModelNamespaceCache](h, "tiny"))
	h.Apply(base, spec("replicas: 3"))
	pod := harness.Await[appsv1.Deployment](h, "m-kserve").Spec.Template.Spec
	assert.Empty(t, pod.InitContainers)
	assert.Equal(t, "tiny-gpus", pod.Volumes[len(pod.Volumes)-1].PersistentVolumeClaim.ClaimName)
	assert.Len(t, pod.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, 1, "the nodes with a whole copy come first")
	harness.Await(h, "m", func(c *assert.CollectT, svc *v1alpha2.LLMInferenceService) {
		use, _ := modelcache.UseBy(svc, &svc.Status.Status)
		assert.Equal(c, "tiny", use.Cache)
	})
}

func TestManagedDevices(t *testing.T) {
	h := start(t)
	class := annotate(rules.DevicePrefix+"device-class", " gpu.example.com ")
	claims := func(count int64) func(*assert.CollectT, *resourcev1.ResourceClaimTemplate) {
		return func(c *assert.CollectT, template *resourcev1.ResourceClaimTemplate) {
			request := template.Spec.Spec.Devices.Requests[0].Exactly
			assert.Equal(c, []any{"gpu.example.com", count}, []any{request.DeviceClassName, request.Count})
		}
	}
	before := h.serve(class).Spec.Template
	harness.Await(h, "m-managed-dra", claims(1))
	assert.Equal(t, "m-managed-dra", *before.Spec.ResourceClaims[0].ResourceClaimTemplateName)
	assert.Equal(t, before.Spec.ResourceClaims[0].Name, before.Spec.Containers[0].Resources.Claims[0].Name)
	assert.Empty(t, harness.Writes(h.During(h.Restart)))

	h.Apply(base, class, annotate(rules.DevicePrefix+"device-count", "2"))
	harness.Await(h, "m-managed-dra", claims(2))
	harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) { assert.NotEqual(c, before, d.Spec.Template) })

	h.Apply(base, class, annotate(rules.DevicePrefix+"container-name", "absent"))
	h.awaitReady("False", "CombineBaseError", `no container "absent"`)
	h.Apply(base)
	harness.AwaitGone[resourcev1.ResourceClaimTemplate](h, "m-managed-dra")
}

func TestARolloutStrategyRestartsNothing(t *testing.T) {
	h := start(t)
	before := h.serve()
	h.Apply(base, spec("rolloutStrategy: {maxSurge: '0', maxUnavailable: 50%}"))
	after := harness.Await(h, "m-kserve", func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromString("50%"))}, d.Spec.Strategy.RollingUpdate)
	})
	assert.Equal(t, before.Spec.Template, after.Spec.Template)
}

func TestTheTokenizerIsAWorkloadOfItsOwn(t *testing.T) {
	h := start(t)
	h.Apply(base, spec("router: {scheduler: {tokenizer: {}, config: {inline: {plugins: [{type: precise-prefix-cache-scorer}]}}}}"))
	h.awaitCondition(v1alpha2.TokenizerReady, "Unknown", "Starting")
	h.RollOut(harness.Await[appsv1.Deployment](h, "m-tokenizer"))
	h.awaitCondition(v1alpha2.TokenizerReady, "True", "NewReplicaSetAvailable")
	harness.Await[corev1.Service](h, "m-tokenizer")
	picker := harness.Await[appsv1.Deployment](h, "m-kserve-router-scheduler").Spec.Template.Spec
	assert.Len(t, picker.Containers, 1)
	assert.Empty(t, picker.InitContainers)
	assert.Contains(t, strings.Join(picker.Containers[0].Args, " "), "url: http://m-tokenizer."+h.Namespace+".svc.cluster.local:8000")

	h.Apply(base, spec("router: {scheduler: {replicas: 1}}"))
	harness.AwaitGone[appsv1.Deployment](h, "m-tokenizer")
}
