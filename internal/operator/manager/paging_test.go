package manager

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

func TestAFirstListIsPagedAndStripped(t *testing.T) {
	var asked metav1.ListOptions
	lw := inPages(&toolscache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		asked = options
		return &appsv1.DeploymentList{Items: []appsv1.Deployment{{ObjectMeta: metav1.ObjectMeta{Name: "a", ManagedFields: make([]metav1.ManagedFieldsEntry, 1)}}}}, nil
	}}, cache.TransformStripManagedFields())
	for given, sent := range map[string]string{"0": "", "42": "42"} {
		page, err := toolscache.ToListerWithContext(lw).ListWithContext(t.Context(), metav1.ListOptions{ResourceVersion: given, Limit: 500})
		require.NoError(t, err)
		assert.Equal(t, metav1.ListOptions{ResourceVersion: sent, Limit: 500}, asked)
		assert.Equal(t, metav1.ObjectMeta{Name: "a"}, page.(*appsv1.DeploymentList).Items[0].ObjectMeta)
	}
}
