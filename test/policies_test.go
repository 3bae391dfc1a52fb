package berth_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// installRights starts an API server with the roles and admission policies of a chart.
func installRights(t *testing.T, chart, values string) *harness.Harness {
	cluster := &harness.Cluster{Env: &envtest.Environment{CRDDirectoryPaths: []string{"config/crd"}}}
	require.NoError(t, testenv.Start(cluster.Env))
	t.Cleanup(func() { assert.NoError(t, cluster.Env.Stop()) })
	var err error
	cluster.Admin, err = client.NewWithWatch(cluster.Env.Config, client.Options{})
	require.NoError(t, err)
	h := &harness.Harness{Cluster: cluster, T: t, Ctx: t.Context()}
	h.NewNamespace("berth")
	h.Namespace = h.NewNamespace("team")
	for _, object := range render(t, chart, values) {
		switch object.GetKind() {
		case "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding":
			require.NoError(t, h.Admin.Create(h.Ctx, object))
		}
	}
	return h
}

func as(h *harness.Harness, user string) client.Client {
	cfg := rest.CopyConfig(h.Env.Config)
	cfg.Impersonate.UserName = user
	c, err := client.New(cfg, client.Options{})
	require.NoError(h.T, err)
	return client.NewDryRunClient(c)
}

func merge(h *harness.Harness, c client.Client, obj *unstructured.Unstructured, patch string) error {
	return c.Patch(h.Ctx, obj.DeepCopy(), client.RawPatch(types.MergePatchType, h.JSON(patch)))
}

func TestAdmissionPolicies(t *testing.T) {
	h := installRights(t, "berth", "")
	t.Run("a manager changes only its own objects", func(t *testing.T) {
		for manager, c := range map[string]struct{ owner, kind, service string }{
			"isvc-manager":    {"InferenceService", "ConfigMap", "{apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, spec: {predictor: {minReplicas: 1}}}"},
			"llmisvc-manager": {"LLMInferenceService", "Secret", "{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, spec: {replicas: 1}}"},
		} {
			it, refusal := as(h, "system:serviceaccount:berth:berth-"+manager), manager+" may change only the objects that belong to its resources"
			plain := "{apiVersion: v1, kind: " + c.kind + ", metadata: {name: new}}"
			owned := "metadata: {ownerReferences: [{apiVersion: serving.kserve.io/v1beta1, kind: " + c.owner + ", name: m, uid: u}]}"
			testenv.Eventually(t, func(ct *assert.CollectT) { assert.ErrorContains(ct, it.Create(h.Ctx, h.Parse(plain)), refusal) })
			assert.NoError(t, it.Create(h.Ctx, h.Parse(plain, owned)))

			foreign, own := h.Apply(plain, "metadata: {name: foreign}"), h.Apply(plain, owned, "metadata: {name: own}")
			assert.ErrorContains(t, merge(h, it, foreign, "data: {a: YQ==}"), refusal)
			assert.NoError(t, merge(h, it, own, "data: {a: YQ==}"))

			foreign = h.Apply("{apiVersion: v1, kind: Service, metadata: {name: foreign}, spec: {ports: [{port: 80}]}}")
			assert.ErrorContains(t, merge(h, it, foreign, owned), refusal, "it cannot make an object its own")
			assert.ErrorContains(t, it.Delete(h.Ctx, foreign), refusal)
			assert.ErrorContains(t, it.Create(h.Ctx, h.Parse("{apiVersion: v1, kind: Secret, metadata: {name: other, namespace: berth}}")), refusal)

			const policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: new}, spec: {podSelector: {}}}"
			assert.ErrorContains(t, it.Create(h.Ctx, h.Parse(policy)), refusal)
			assert.ErrorContains(t, it.Delete(h.Ctx, h.Apply(policy, "metadata: {name: foreign}")), refusal)
			assert.NoError(t, it.Create(h.Ctx, h.Parse(policy, owned)))

			service := h.Apply(c.service, "metadata: {name: m, finalizers: [example.com/old]}")
			assert.NoError(t, merge(h, it, service, "metadata: {finalizers: null}"))
			assert.ErrorContains(t, merge(h, it, service, "spec: {replicas: 2, predictor: {minReplicas: 2}}"), refusal)
		}
	})

	t.Run("only who may write an HTTPRoute can spell one out", func(t *testing.T) {
		grant := func(name, group, resources string) {
			h.Apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: " + name + "}, rules: [{apiGroups: [" + group + "], resources: [" + resources + "], verbs: ['*']}]}")
			h.Apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: " + name + "}, roleRef: {kind: Role, name: " + name + "}, subjects: [{kind: User, name: tenant}]}")
		}
		grant("models", "serving.kserve.io", "llminferenceservices, llminferenceserviceconfigs")
		tenant := as(h, "tenant")
		const service = "{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, metadata: {name: routed}, spec: {router: {route: {}}}}"
		const spelt, refusal = "spec: {router: {route: {http: {spec: {hostnames: [theirs.example.com]}}}}}", "needs the right to create HTTPRoutes"
		for _, variant := range []string{"{}", "kind: LLMInferenceServiceConfig", "apiVersion: serving.kserve.io/v1alpha1"} {
			testenv.Eventually(t, func(c *assert.CollectT) {
				assert.ErrorContains(c, tenant.Create(h.Ctx, h.Parse(service, spelt, variant)), refusal)
			})
			assert.NoError(t, tenant.Create(h.Ctx, h.Parse(service, variant)))
		}
		stored := h.Apply(service, spelt)
		assert.NoError(t, merge(h, tenant, stored, "spec: {replicas: 2}"), "a route that is stored may stay")

		grant("routes", "gateway.networking.k8s.io", "httproutes")
		testenv.Eventually(t, func(c *assert.CollectT) {
			assert.NoError(c, merge(h, tenant, stored, "spec: {router: {route: {http: {spec: {hostnames: [ours.example.com]}}}}}"))
		})
	})
}
