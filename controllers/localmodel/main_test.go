package localmodel_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/controllers/localmodel"
	"github.com/berth-serving/berth/controllers/localmodel/agent"
	"github.com/berth-serving/berth/internal/operator/program"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

var (
	shared *harness.Cluster
	// asAgent has the rules of the agent's chart, and no others, in the cluster that started last.
	asAgent   *rest.Config
	agentUser *envtest.AuthenticatedUser
)

func TestMain(m *testing.M) { harness.Main(m, &shared, startCluster) }

func startCluster() (*harness.Cluster, error) {
	c, err := harness.StartCluster(localmodel.Manager(), harness.Options{Webhooks: []testenv.Webhook{
		harness.Hook("validate", "v1alpha1", "localmodelcache"), harness.Hook("validate", "v1alpha1", "localmodelnamespacecache"),
		harness.Hook("validate", "v1alpha1", "localmodelnodegroup"),
	}})
	if err != nil {
		return nil, err
	}
	if err := complete(c); err != nil {
		return nil, errors.Join(err, c.Env.Stop())
	}
	return c, nil
}

// complete adds the agent's user, and the chart's webhooks for deletion.
func complete(c *harness.Cluster) (err error) {
	ctx := context.Background()
	if agentUser, err = c.Env.AddUser(envtest.User{Name: "agent"}, nil); err != nil {
		return err
	}
	asAgent = agentUser.Config()
	var role rbacv1.ClusterRole
	data, err := os.ReadFile(filepath.Join(tool.Root(), "config", "rbac", agent.Name, "role.yaml"))
	if err == nil {
		err = yaml.Unmarshal(data, &role)
	}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: "User", Name: "agent"}},
	}
	deletion := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "deletion"}}
	for _, hook := range c.Env.WebhookInstallOptions.ValidatingWebhooks[0].DeepCopy().Webhooks {
		hook.FailurePolicy, hook.Rules[0].Operations = new(admissionv1.Ignore), []admissionv1.OperationType{admissionv1.Delete}
		deletion.Webhooks = append(deletion.Webhooks, hook)
	}
	for _, obj := range []client.Object{&role, binding, deletion} {
		if err == nil {
			err = c.Admin.Create(ctx, obj)
		}
	}
	return err
}

const (
	nodeGroup = `
apiVersion: serving.kserve.io/v1alpha1
kind: LocalModelNodeGroup
metadata: {name: gpu}
spec:
  storageLimit: 10Gi
  persistentVolumeSpec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 10Gi}
    storageClassName: local-storage
    local: {path: /models}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [gpu]}]}]}}
  persistentVolumeClaimSpec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 10Gi}}
`
	clusterCache = `{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelCache, metadata: {name: m},
		spec: {sourceModelUri: "hf://org/m", modelSize: 1Mi, nodeGroups: [gpu]}}`
	// namespaced is a patch for clusterCache.
	namespaced = "kind: LocalModelNamespaceCache"
	// key is the first 16 digits of the SHA-256 of clusterCache's source.
	key = "5df9d7cea3b612c3"
)

// A fixture is a manager whose Jobs go to the test's namespace, and the disks of the test's nodes.
type fixture struct {
	*harness.Harness
	roots map[string]string
}

func start(t testing.TB, adjust ...func(*settings.Installation)) *fixture {
	h := &fixture{harness.New(t, shared, adjust...), map[string]string{}}
	t.Cleanup(h.reset)
	h.configure("")
	return h
}

// configure sets the key localModel, with further fields that each start with a comma.
func (h *fixture) configure(more string) {
	h.Configure("localModel", fmt.Sprintf(`{"jobNamespace": %q%s}`, h.Namespace, more))
}

// reset removes what no namespace keeps from the next test.
func (h *fixture) reset() {
	h.Stop()
	for version, kinds := range map[string][]string{
		"serving.kserve.io/v1beta1":  {"InferenceService"},
		"serving.kserve.io/v1alpha2": {"LLMInferenceService"},
		"serving.kserve.io/v1alpha1": {"LocalModelCache", "LocalModelNamespaceCache", "LocalModelNodeGroup", "LocalModelNode", "ClusterStorageContainer"},
		"batch/v1":                   {"Job"},
		"v1":                         {"Node", "Pod", "PersistentVolumeClaim", "PersistentVolume"},
	} {
		for _, kind := range kinds {
			var list unstructured.UnstructuredList
			list.SetAPIVersion(version)
			list.SetKind(kind + "List")
			if err := h.Admin.List(h.Ctx, &list); !meta.IsNoMatchError(err) {
				require.NoError(h.T, client.IgnoreNotFound(err))
			}
			for _, obj := range list.Items {
				require.NoError(h.T, client.IgnoreNotFound(h.Admin.Delete(h.Ctx, &obj,
					client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground))))
				h.release(&obj)
			}
		}
	}
}

// release lifts the finalizers of an object that is being deleted, as their controllers would.
func (h *fixture) release(obj client.Object) {
	if len(obj.GetFinalizers()) > 0 {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))
		assert.NoError(h.T, client.IgnoreNotFound(h.Admin.Patch(h.Ctx, obj, patch)))
	}
}

// addNode adds a Ready node to the group's pool.
func (h *fixture) addNode(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": "gpu"}}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	require.NoError(h.T, h.Admin.Create(h.Ctx, node))
	return node
}

// runAgent runs the real agent on a folder of its own until stop is called, or the test ends.
func (h *fixture) runAgent(node, hostPath string) (stop func()) {
	if h.roots[node] == "" {
		h.roots[node] = h.T.TempDir()
	}
	opts := agent.Options{Node: node, Root: h.roots[node], HostPath: hostPath, Metrics: program.Metrics{Addr: "0"}}
	ctx, cancel := context.WithCancel(h.Ctx)
	done := make(chan error)
	go func() { done <- agent.Run(ctx, asAgent, opts) }()
	stop = sync.OnceFunc(func() {
		cancel()
		<-done // One that is stopped while it starts says so.
	})
	h.T.Cleanup(stop)
	return stop
}

// addWorkers adds the group, and nodes with agents.
func (h *fixture) addWorkers(names ...string) {
	h.Apply(nodeGroup)
	for _, name := range names {
		h.addNode(name)
		h.runAgent(name, "/models")
	}
}

func (h *fixture) jobs() []batchv1.Job {
	var jobs batchv1.JobList
	assert.NoError(h.T, h.Admin.List(h.Ctx, &jobs))
	return jobs.Items
}
