package harness

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/testing/testenv"
)

// kserve is the field manager of KServe's controllers.
const kserve = "manager"

// LeftByKServe stores an object as KServe's controller does, with a create and not an apply. With
// a nil owner it is a resource, which no webhook sees, so the manager may be stopped.
func (h *Harness) LeftByKServe(owner client.Object, manifest string, patches ...string) *unstructured.Unstructured {
	h.T.Helper()
	obj := h.Parse(manifest, patches...)
	if owner != nil {
		obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())})
	} else {
		require.NoError(h.T, unstructured.SetNestedField(obj.Object, "true", "metadata", "labels", testenv.SkipAdmission))
	}
	require.NoError(h.T, h.Admin.Create(h.Ctx, obj, client.FieldOwner(kserve)))
	return obj
}

// AwaitAdopted waits until Berth has applied each child and KServe owns none of its fields. It
// checks that it is the same object, with the same value at the path that pods are made from.
func (h *Harness) AwaitAdopted(children ...*unstructured.Unstructured) {
	h.T.Helper()
	for _, left := range children {
		now := left.DeepCopy()
		testenv.Eventually(h.T, func(c *assert.CollectT) {
			require.NoError(c, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(left), now))
			assert.NotEmpty(c, now.GetAnnotations()["berth.serving.kserve.io/applied-hash"], "%s %s", left.GetKind(), left.GetName())
		})
		assert.Equal(h.T, left.GetUID(), now.GetUID())
		for _, fields := range now.GetManagedFields() {
			assert.NotEqual(h.T, kserve, fields.Manager, "%s %s", left.GetKind(), left.GetName())
		}
		for _, field := range []string{"template", "leaderWorkerTemplate", "selector", "replicas", "clusterIP"} {
			before, _, _ := unstructured.NestedFieldNoCopy(left.Object, "spec", field)
			after, _, _ := unstructured.NestedFieldNoCopy(now.Object, "spec", field)
			assert.Equal(h.T, before, after, "spec.%s of %s %s", field, left.GetKind(), left.GetName())
		}
	}
}
