package manager

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestOnlyEqualLimitsAreShared(t *testing.T) {
	transform := shrink()
	cached := func(memory string) corev1.ResourceList {
		d := &appsv1.Deployment{}
		d.Spec.Template.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse(memory)}}}}
		_, err := transform(d)
		require.NoError(t, err)
		limits := d.Spec.Template.Spec.Containers[0].Resources.Limits
		require.Equal(t, memory, limits.Memory().String())
		return limits
	}
	address := func(memory string) uintptr { return reflect.ValueOf(cached(memory)).Pointer() }
	for i := range 2 * sharedLists {
		cached(fmt.Sprint(i + 1))
	}
	assert.Equal(t, address("1Ki"), address("1Ki"))
	assert.NotEqual(t, address("1Ki"), address("1024"))
}

func TestAFirstListIsPagedAndStripped(t *testing.T) {
	var asked metav1.ListOptions
	lw := inPages(&toolscache.ListWatch{ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
		asked = options
		return &appsv1.DeploymentList{Items: []appsv1.Deployment{{ObjectMeta: metav1.ObjectMeta{Name: "a", ManagedFields: make([]metav1.ManagedFieldsEntry, 1)}}}}, nil
	}}, shrink())
	for given, sent := range map[string]string{"0": "", "42": "42"} {
		page, err := toolscache.ToListerWithContext(lw).ListWithContext(t.Context(), metav1.ListOptions{ResourceVersion: given, Limit: 500})
		require.NoError(t, err)
		assert.Equal(t, metav1.ListOptions{ResourceVersion: sent, Limit: 500}, asked)
		assert.Equal(t, metav1.ObjectMeta{Name: "a"}, page.(*appsv1.DeploymentList).Items[0].ObjectMeta)
	}
}
