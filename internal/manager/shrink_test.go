package manager

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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
