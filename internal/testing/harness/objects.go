package harness

import (
	"context"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/testing/testenv"
)

// Parse returns a manifest with merge patches laid over it, all in YAML.
func (h *Harness) Parse(manifest string, patches ...string) *unstructured.Unstructured {
	h.T.Helper()
	data := h.JSON(manifest)
	for _, patch := range patches {
		var err error
		data, err = jsonpatch.MergePatch(data, h.JSON(patch))
		require.NoError(h.T, err)
	}
	u := &unstructured.Unstructured{}
	require.NoError(h.T, u.UnmarshalJSON(data))
	if u.GetNamespace() == "" && !strings.HasPrefix(u.GetKind(), "Cluster") {
		u.SetNamespace(h.Namespace)
	}
	return u
}

// JSON converts YAML.
func (h *Harness) JSON(text string) []byte {
	h.T.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(h.T, err)
	return data
}

// Apply is kubectl apply --server-side.
func (h *Harness) Apply(manifest string, patches ...string) *unstructured.Unstructured {
	h.T.Helper()
	u := h.Parse(manifest, patches...)
	require.NoError(h.T, h.Admin.Apply(h.Ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("user"), client.ForceOwnership))
	return u
}

// Patch is kubectl patch --type merge.
func (h *Harness) Patch(obj client.Object, patch string) {
	h.T.Helper()
	require.NoError(h.T, h.Admin.Patch(h.Ctx, obj, client.RawPatch(types.MergePatchType, h.JSON(patch))))
}

// Report writes an object's status, as its controller would.
func (h *Harness) Report(obj client.Object, status string) {
	h.T.Helper()
	patch := `{"status":` + string(h.JSON(status)) + "}"
	require.NoError(h.T, h.Admin.Status().Patch(h.Ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

type pointer[T any] interface {
	*T
	client.Object
}

// Await returns an object once it exists and passes the checks.
func Await[T any, P pointer[T]](on Holder, name string, checks ...func(*assert.CollectT, P)) (obj P) {
	h := on.harness()
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		obj = new(T)
		require.NoError(c, h.Admin.Get(h.Ctx, client.ObjectKey{Namespace: h.Namespace, Name: name}, obj))
		for _, check := range checks {
			check(c, obj)
		}
	})
	return obj
}

// AwaitGone waits until there is no such object.
func AwaitGone[T any, P pointer[T]](on Holder, name string) {
	h := on.harness()
	h.T.Helper()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		err := h.Admin.Get(h.Ctx, client.ObjectKey{Namespace: h.Namespace, Name: name}, P(new(T)))
		assert.True(c, apierrors.IsNotFound(err), "%T %s should be gone: %v", new(T), name, err)
	})
}

type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

// Warnings returns those that a user gets for what act does.
func (h *Harness) Warnings(act func(user client.Client) error) []string {
	h.T.Helper()
	var got warnings
	cfg := rest.CopyConfig(h.Env.Config)
	cfg.WarningHandlerWithContext = &got
	user, err := client.New(cfg, client.Options{Scheme: h.Admin.Scheme()})
	require.NoError(h.T, err)
	require.NoError(h.T, act(user))
	return got
}

// AwaitCached waits until the manager sees obj as it is, or a later version. The manager's cache must hold that kind.
func (h *Harness) AwaitCached(obj client.Object) {
	h.T.Helper()
	gvk, err := h.Admin.GroupVersionKindFor(obj)
	require.NoError(h.T, err)
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		cached, err := h.Admin.Scheme().New(gvk)
		require.NoError(c, err)
		require.NoError(c, h.Manager.GetCache().Get(h.Ctx, client.ObjectKeyFromObject(obj), cached.(client.Object)))
		order, err := resourceversion.CompareResourceVersion(cached.(client.Object).GetResourceVersion(), obj.GetResourceVersion())
		require.NoError(c, err)
		assert.GreaterOrEqual(c, order, 0)
	})
}
