package berth_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// A guardedCluster has the rights and admission policies of the activator's and the cache's charts.
type guardedCluster struct{ *harness.Harness }

// An actor makes dry runs as one user.
type actor struct {
	guardedCluster
	api client.Client
}

func (g guardedCluster) as(user string, extra map[string][]string) actor {
	cfg := rest.CopyConfig(g.Env.Config)
	cfg.Impersonate = rest.ImpersonationConfig{UserName: user, Extra: extra}
	api, err := client.New(cfg, client.Options{})
	require.NoError(g.T, err)
	return actor{g, client.NewDryRunClient(api)}
}

func (a actor) create(manifest string, patches ...string) error {
	return a.api.Create(a.Ctx, a.Parse(manifest, patches...))
}

func (a actor) patch(obj *unstructured.Unstructured, patch string) error {
	return a.api.Patch(a.Ctx, obj.DeepCopy(), client.RawPatch(types.MergePatchType, a.JSON(patch)))
}

// awaitRefusal waits until a policy is in force.
func (g guardedCluster) awaitRefusal(message string, try func() error) {
	g.T.Helper()
	testenv.Eventually(g.T, func(c *assert.CollectT) { assert.ErrorContains(c, try(), message) })
}

func TestThePoliciesOfTheActivatorAndTheCache(t *testing.T) {
	cluster := &harness.Cluster{Env: &envtest.Environment{CRDDirectoryPaths: []string{"config/crd"}}}
	require.NoError(t, testenv.Start(cluster.Env))
	t.Cleanup(func() { assert.NoError(t, cluster.Env.Stop()) })
	require.NoError(t, cluster.Install("ScaledObject"))
	var err error
	cluster.Admin, err = client.NewWithWatch(cluster.Env.Config, client.Options{})
	require.NoError(t, err)
	setup := &harness.Harness{Cluster: cluster, T: t, Ctx: t.Context()}
	setup.NewNamespace("berth")
	for _, chart := range []string{"activator", "localmodel-manager", "localmodel-agent"} {
		for _, object := range render(t, chart, "") {
			if strings.Contains(object.GetKind(), "Role") || strings.HasPrefix(object.GetKind(), "ValidatingAdmissionPolicy") {
				require.NoError(t, cluster.Admin.Create(t.Context(), object))
			}
		}
	}
	for name, check := range map[string]func(*testing.T, guardedCluster){
		"activator": checkActivatorPolicy, "manager": checkCacheManagerPolicy, "agent": checkAgentPolicy, "claims": checkCacheClaims, "downloads": checkDownloadClaims,
	} {
		t.Run(name, func(t *testing.T) {
			g := guardedCluster{&harness.Harness{Cluster: cluster, T: t, Ctx: t.Context()}}
			g.Namespace = g.NewNamespace(name)
			check(t, g)
		})
	}
}

func checkActivatorPolicy(t *testing.T, g guardedCluster) {
	activator, hook := g.as("system:serviceaccount:berth:berth-activator", nil), g.as("system:serviceaccount:berth:berth-activator-hand-back", nil)
	scale := func(name, selector string) error {
		g.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s},
			spec: {selector: {matchLabels: %s}, template: {metadata: {labels: %[2]s}, spec: {containers: [{name: c, image: c}]}}}}`, name, selector))
		meta := metav1.ObjectMeta{Namespace: g.Namespace, Name: name}
		return activator.api.SubResource("scale").Update(g.Ctx, &appsv1.Deployment{ObjectMeta: meta}, client.WithSubResourceBody(&autoscalingv1.Scale{ObjectMeta: meta}))
	}
	g.awaitRefusal("only the workloads of Berth's services", func() error { return scale("database", "{app: database}") })
	assert.NoError(t, scale("model", "{app: isvc.m-predictor}"))
	assert.NoError(t, scale("llm", "{app.kubernetes.io/name: m, app.kubernetes.io/part-of: llminferenceservice}"))

	const scaled = `{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: m}, spec: {scaleTargetRef: {name: m}, triggers: [{type: cron, metadata: {}}]}}`
	const force = `metadata: {annotations: {autoscaling.keda.sh/force-activation: "true"}}`
	assert.ErrorContains(t, activator.patch(g.Apply(scaled), force), "only ask KEDA")
	ours := g.Apply(scaled, "metadata: {ownerReferences: [{apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, name: m, uid: u}]}")
	assert.NoError(t, activator.patch(ours, force))
	assert.ErrorContains(t, activator.patch(ours, "spec: {maxReplicaCount: 99}"), "only ask KEDA")
	assert.ErrorContains(t, activator.patch(ours, `metadata: {annotations: {autoscaling.keda.sh/paused: "true"}}`), "only ask KEDA")

	const slice = `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: s}, addressType: IPv4}`
	assert.NoError(t, activator.create(slice, "metadata: {labels: {berth.serving.kserve.io/activator: entry}}"))
	assert.ErrorContains(t, activator.api.Delete(g.Ctx, g.Apply(slice)), "only its own EndpointSlices")

	const service = `{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}`
	assert.ErrorContains(t, hook.patch(g.Apply(service), "spec: {selector: {a: b}}"), "only the Services that it stands behind")
	assert.NoError(t, hook.patch(g.Apply(service, "metadata: {labels: {berth.serving.kserve.io/activator: front}}"), "spec: {selector: {a: b}}"))

	const policy = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {}}}`
	const own = "metadata: {name: own, labels: {berth.serving.kserve.io/admits-activator: berth}}"
	const peer = `[{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: berth}}, podSelector: {matchLabels: {berth.serving.kserve.io/checks-network-policies: "true"}}}]`
	assert.NoError(t, activator.create(policy, own, "spec: {ingress: [{from: "+peer+"}], egress: [{to: "+peer+"}]}"))
	assert.ErrorContains(t, activator.create(policy, own, "spec: {ingress: [{}]}"), "admit only itself")
	assert.ErrorContains(t, activator.create(policy, own, "spec: {egress: [{to: [{namespaceSelector: {}}]}]}"), "admit only itself")
	assert.ErrorContains(t, activator.api.Delete(g.Ctx, g.Apply(policy)), "only its own NetworkPolicies")
	assert.NoError(t, hook.api.Delete(g.Ctx, g.Apply(policy, own)))
}

const (
	cacheManager = "system:serviceaccount:berth:berth-localmodel-manager"
	ofACache     = "metadata: {labels: {berth.serving.kserve.io/cache: c}}"
	someCache    = `{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelCache, metadata: {name: m}, spec: {sourceModelUri: "s3://b/m", modelSize: 1Gi, nodeGroups: [gpu]}}`
	downloadJob  = `{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}],
		volumes: [{name: v, persistentVolumeClaim: {claimName: m-gpu.staging.berth}}]}}},
		metadata: {name: j, ownerReferences: [{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNode, name: a, uid: u}]}}`
)

func checkCacheManagerPolicy(t *testing.T, g guardedCluster) {
	manager := g.as(cacheManager, nil)
	node := g.Apply(`{apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: gpu, cache.berth.serving.kserve.io/old: whole}}}`)
	for _, patch := range []string{"spec: {unschedulable: true}", "metadata: {labels: {pool: null}}", "metadata: {labels: {other: x}}", "metadata: {annotations: {a: b}}"} {
		g.awaitRefusal("only its own labels", func() error { return manager.patch(node, patch) })
	}
	assert.NoError(t, manager.patch(node, "metadata: {labels: {cache.berth.serving.kserve.io/old: null, cache.berth.serving.kserve.io/new: whole}}"))

	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /models}}}`
	assert.NoError(t, manager.create(volume, ofACache, "spec: {hostPath: {path: /models/models/0123456789abcdef-team}}"))
	assert.ErrorContains(t, manager.create(volume, ofACache), "one copy of a model")
	assert.ErrorContains(t, manager.api.Delete(g.Ctx, g.Apply(volume)), "one copy of a model")
	assert.NoError(t, manager.api.Delete(g.Ctx, g.Apply(volume, "{metadata: {name: m-gpu-team}, spec: {claimRef: {namespace: team, name: m-gpu}}}")), "KServe's")

	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: m-gpu}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	assert.NoError(t, manager.create(claim, ofACache))
	users := g.Apply(claim, "metadata: {name: data}")
	assert.ErrorContains(t, manager.api.Delete(g.Ctx, users), "only the claims of caches")
	assert.ErrorContains(t, manager.patch(users, ofACache), "only the claims of caches")
	assert.NoError(t, manager.api.Delete(g.Ctx, g.Apply(claim, "spec: {volumeName: m-gpu-"+g.Namespace+"}")), "KServe's")

	assert.NoError(t, manager.create(downloadJob, ofACache))
	assert.ErrorContains(t, manager.api.Delete(g.Ctx, g.Apply(downloadJob)), "only download Jobs")
	cache := g.Apply(someCache, "{kind: LocalModelNamespaceCache, metadata: {finalizers: [localmodelnamespacecache.kserve.io/finalizer]}}")
	assert.NoError(t, manager.patch(cache, "metadata: {finalizers: null}"))
	assert.ErrorContains(t, manager.patch(cache, "spec: {serviceAccountName: admin}"), "may not edit a cache")
	assert.ErrorContains(t, manager.create(`{apiVersion: v1, kind: Secret, metadata: {namespace: berth, name: other}}`), "only its own Secret")
}

func checkAgentPolicy(t *testing.T, g guardedCluster) {
	agent := g.as("system:serviceaccount:berth:berth-localmodel-agent", map[string][]string{"authentication.kubernetes.io/node-name": {"a"}})
	report := func(node string) error {
		stored := g.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNode, metadata: {name: ` + node + `}, spec: {localModels: []}}`)
		return agent.api.Status().Patch(g.Ctx, stored, client.RawPatch(types.MergePatchType, g.JSON("status: {hostPath: /models}")))
	}
	g.awaitRefusal("only on the node that it runs on", func() error { return report("b") })
	assert.NoError(t, report("a"))
}

// tenant returns a user who may do anything in the namespace.
func (g guardedCluster) tenant() actor {
	g.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: tenant}]}`)
	return g.as("tenant", nil)
}

func podWith(claim string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: p},
		spec: {containers: [{name: c, image: c, volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, persistentVolumeClaim: {claimName: ` + claim + `}}]}}`
}

func (a actor) debug(pod *unstructured.Unstructured) error {
	patch := a.JSON("spec: {ephemeralContainers: [{name: e, image: e, volumeMounts: [{name: v, mountPath: /v}]}]}")
	return a.api.SubResource("ephemeralcontainers").Patch(a.Ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

func checkCacheClaims(t *testing.T, g guardedCluster) {
	const refusal, readOnlyMount = "which no pod may write to", "spec: {containers: [{name: c, image: c, volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}]}"
	tenant := g.tenant()
	g.Report(g.Apply(someCache, "metadata: {name: shared}"), "nodeGroups: [{name: gpu, claimName: shared-gpu-1234, available: 0}]")
	g.Apply(someCache, "{kind: LocalModelNamespaceCache, metadata: {name: own}}")
	g.Apply(someCache, "{kind: LocalModelNamespaceCache, metadata: {name: foreign, namespace: berth}}")
	for _, claim := range []string{"shared-gpu", "shared-gpu-1234", "own-gpu", "own-gpu.0123abcd.cache.berth"} {
		g.awaitRefusal(refusal, func() error { return tenant.create(podWith(claim)) })
		assert.NoError(t, tenant.create(podWith(claim+", readOnly: true")))
		assert.NoError(t, tenant.create(podWith(claim), readOnlyMount), "as in KServe's pods")
	}
	assert.NoError(t, tenant.create(podWith("data")))
	assert.NoError(t, tenant.create(podWith("foreign-gpu")))

	many := func(n int, format string) (all string) {
		for i := range n {
			all += fmt.Sprintf(format+",", i)
		}
		return all
	}
	const written = "{name: v, mountPath: /v}"
	for name, patch := range map[string]string{
		"an init container": "spec: {initContainers: [{name: i, image: i, volumeMounts: [" + written + "]}]}",
		"an ephemeral volume": `{metadata: {name: shared}, spec: {containers: [{name: c, image: c, volumeMounts: [{name: gpu, mountPath: /v}]}],
			volumes: [{name: gpu, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}`,
		"the most mounts": "spec: {containers: [" + many(63, "{name: c%d, image: c, volumeMounts: ["+many(256, "{name: other, mountPath: /%d}")+"]}") +
			"{name: c, image: c, volumeMounts: [" + written + "]}], volumes: [{name: other}, " + many(7, "{name: v%d, persistentVolumeClaim: {claimName: shared-gpu}}") +
			"{name: v, persistentVolumeClaim: {claimName: shared-gpu}}]}",
		"the most volumes": "spec: {containers: [{name: c, image: c, volumeMounts: [" + written + "]}], volumes: [" +
			many(2047, "{name: v%d, persistentVolumeClaim: {claimName: data}}") + "{name: v, persistentVolumeClaim: {claimName: shared-gpu}}]}",
	} {
		assert.ErrorContains(t, tenant.create(podWith("shared-gpu"), readOnlyMount, patch), refusal, name)
	}
	assert.ErrorContains(t, tenant.create(podWith("data"), "spec: {volumes: ["+many(2048, "{name: v%d}")+"{name: v}]}"), "at most 2048")
	assert.ErrorContains(t, tenant.debug(g.Apply(podWith("shared-gpu"), readOnlyMount)), refusal)
}

func checkDownloadClaims(t *testing.T, g guardedCluster) {
	const refusal, ofAJob = "the model cache's own downloads", "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u}]}"
	tenant, pod := g.tenant(), podWith("m-gpu.staging.berth")
	g.awaitRefusal(refusal, func() error { return tenant.create(pod, ofAJob) })
	assert.ErrorContains(t, tenant.create(downloadJob, ofACache), refusal)
	assert.ErrorContains(t, g.as("system:serviceaccount:kube-system:replicaset-controller", nil).create(pod), refusal)
	assert.NoError(t, g.as("system:serviceaccount:kube-system:job-controller", nil).create(pod, ofAJob))

	running := g.Apply(pod, ofAJob)
	assert.NoError(t, tenant.patch(running, "metadata: {labels: {a: b}}"))
	assert.ErrorContains(t, tenant.patch(running, "spec: {containers: [{name: c, image: other, volumeMounts: [{name: v, mountPath: /v}], imagePullPolicy: Always}]}"), refusal)
	assert.ErrorContains(t, tenant.debug(running), refusal)
}
