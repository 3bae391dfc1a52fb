package berth_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/testing/testenv"
)

const (
	gatewayAccount = "system:serviceaccount:berth:berth-llm-gateway"
	usageReport    = "{apiVersion: berth.serving.kserve.io/v1alpha1, kind: UsageReport, metadata: {name: '2026-01-01'}}"
)

func TestThePoliciesOfTheGateway(t *testing.T) {
	t.Run("for the whole cluster", func(t *testing.T) {
		g := guardedCluster{installRights(t, "llm-gateway", "")}
		checkReportWriters(t, g)
		checkSaltOnly(t, g)
	})
	t.Run("for named namespaces", func(t *testing.T) {
		g := guardedCluster{installRights(t, "llm-gateway", "watchNamespaces: [team]")}
		checkReportWriters(t, g)
		checkSaltOnly(t, g)
		assert.True(t, gatewayMay(g, authorizationv1.ResourceAttributes{Verb: "watch", Group: "berth.serving.kserve.io", Resource: "clusterusagelimits"}))
		assert.True(t, gatewayMay(g, authorizationv1.ResourceAttributes{Verb: "create", Group: "authentication.k8s.io", Resource: "tokenreviews"}))
		assert.False(t, gatewayMay(g, authorizationv1.ResourceAttributes{Verb: "list", Group: "berth.serving.kserve.io", Resource: "apikeys"}))

		other := guardedCluster{g.In(g.NewNamespace("other"))}
		assert.ErrorContains(t, other.as(gatewayAccount, nil).create(usageReport), "cannot create resource")
		assert.NoError(t, other.namespaceAdmin("another-gateway").create(usageReport), "another installation may have this namespace")
	})
}

// namespaceAdmin returns a user who has every right in the namespace.
func (g guardedCluster) namespaceAdmin(user string) actor {
	g.Apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: " + user + "}, " +
		"roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: " + user + "}]}")
	admin := g.as(user, nil)
	testenv.Eventually(g.T, func(c *assert.CollectT) {
		assert.NoError(c, admin.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: any}}"))
	})
	return admin
}

func gatewayMay(g guardedCluster, what authorizationv1.ResourceAttributes) bool {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: gatewayAccount, ResourceAttributes: &what}}
	require.NoError(g.T, g.Admin.Create(g.Ctx, review))
	return review.Status.Allowed
}

func checkReportWriters(t *testing.T, g guardedCluster) {
	const refusal = "needs that right across the whole cluster"
	tenant := g.namespaceAdmin("tenant")
	g.awaitRefusal(refusal, func() error { return tenant.create(usageReport) })
	stored := g.Apply(usageReport, "metadata: {name: '2026-01-02'}") // as a cluster's administrator
	deleteAll := func(a actor) error {
		return a.api.DeleteAllOf(g.Ctx, stored.DeepCopy(), client.InNamespace(g.Namespace))
	}
	assert.ErrorContains(t, tenant.patch(stored, "writers: {a: 1}"), refusal)
	assert.ErrorContains(t, tenant.api.Delete(g.Ctx, stored), refusal)
	assert.ErrorContains(t, deleteAll(tenant), refusal)
	assert.NoError(t, tenant.api.Get(g.Ctx, client.ObjectKeyFromObject(stored), stored))

	gateway := g.as(gatewayAccount, nil)
	assert.NoError(t, gateway.create(usageReport))
	assert.NoError(t, gateway.api.Update(g.Ctx, stored.DeepCopy()))
	assert.NoError(t, gateway.api.Delete(g.Ctx, stored))

	assert.NoError(t, deleteAll(g.as("system:serviceaccount:kube-system:namespace-controller", nil)))
	collector := g.as("system:serviceaccount:kube-system:generic-garbage-collector", nil)
	assert.NoError(t, collector.patch(stored, "metadata: {labels: {a: b}}"))
	assert.NoError(t, collector.api.Delete(g.Ctx, stored))
}

func checkSaltOnly(t *testing.T, g guardedCluster) {
	const salt, refusal = "{apiVersion: v1, kind: Secret, metadata: {name: berth-llm-gateway-salt}}", "only the Secret with its salt"
	gateway := guardedCluster{g.In("berth")}.as(gatewayAccount, nil)
	g.awaitRefusal(refusal, func() error { return gateway.create(salt, "metadata: {name: other}") })
	assert.ErrorContains(t, gateway.create(salt, "{type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: a}}}"), refusal)
	assert.NoError(t, gateway.create(salt))
	assert.ErrorContains(t, g.as(gatewayAccount, nil).create(salt), "cannot create resource", "in a tenant's namespace")
	assert.True(t, gatewayMay(g, authorizationv1.ResourceAttributes{Verb: "get", Resource: "secrets", Namespace: "berth", Name: "berth-llm-gateway-salt"}))
	assert.False(t, gatewayMay(g, authorizationv1.ResourceAttributes{Verb: "get", Resource: "secrets", Namespace: "berth", Name: "other"}))
}
