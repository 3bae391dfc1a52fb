package berth_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const onOpenShift = "--api-versions=security.openshift.io/v1"

func TestRuntimesLeaveTheUIDToOpenShift(t *testing.T) {
	for name, c := range map[string]struct {
		chart, values string
		flags         []string
		fixed         bool
	}{
		"Kubernetes":               {"runtimes", "", nil, true},
		"Kubernetes, turned off":   {"runtimes", "fixedUser: false", nil, false},
		"OpenShift":                {"runtimes", "", []string{onOpenShift}, false},
		"OpenShift, turned on":     {"runtimes", "fixedUser: true", []string{onOpenShift}, true},
		"OpenShift, with all else": {"berth", "", []string{onOpenShift}, false},
	} {
		text, err := template(t, c.chart, c.values, c.flags...)
		require.NoError(t, err, name)
		assert.Equal(t, c.fixed, strings.Contains(text, "runAsUser"), name)
		assert.Contains(t, text, "runAsNonRoot: true", name)
	}
}

// find returns the rendered object of that kind and name as a T, or nil.
func find[T any](t *testing.T, objects []*unstructured.Unstructured, kind, name string) *T {
	for _, object := range objects {
		if object.GetKind() == kind && object.GetName() == name {
			found := new(T)
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, found))
			return found
		}
	}
	return nil
}

// constraints has the fields of a SecurityContextConstraints that the tests compare with a pod.
type constraints struct {
	AllowHostDirVolumePlugin bool                `json:"allowHostDirVolumePlugin"`
	AllowedCapabilities      []corev1.Capability `json:"allowedCapabilities"`
	RunAsUser                map[string]string   `json:"runAsUser"`
}

// grantOf returns an SCC, and the binding that lets accounts use it.
func grantOf(t *testing.T, objects []*unstructured.Unstructured, name string) (*constraints, *rbacv1.RoleBinding) {
	scc, role := find[constraints](t, objects, "SecurityContextConstraints", name), find[rbacv1.ClusterRole](t, objects, "ClusterRole", name+"-scc")
	require.NotNil(t, scc)
	require.NotNil(t, role)
	assert.Equal(t, []rbacv1.PolicyRule{{
		APIGroups: []string{"security.openshift.io"}, Resources: []string{"securitycontextconstraints"}, ResourceNames: []string{name}, Verbs: []string{"use"},
	}}, role.Rules)
	binding := find[rbacv1.RoleBinding](t, objects, "RoleBinding", role.Name)
	if binding != nil {
		assert.Equal(t, role.Name, binding.RoleRef.Name)
	}
	return scc, binding
}

func TestTheAgentsSCCAllowsWhatItsPodAsks(t *testing.T) {
	objects := render(t, "localmodel-agent", "", onOpenShift)
	pod := find[appsv1.DaemonSet](t, objects, "DaemonSet", "berth-localmodel-agent").Spec.Template.Spec
	scc, binding := grantOf(t, objects, "berth-localmodel-agent")
	assert.Equal(t, &constraints{true, pod.InitContainers[0].SecurityContext.Capabilities.Add, map[string]string{"type": "RunAsAny"}}, scc)
	assert.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Name: pod.ServiceAccountName, Namespace: "berth"}}, binding.Subjects)
}

func TestOnlyTheJobNamespaceGetsTheDownloadsSCC(t *testing.T) {
	scc, binding := grantOf(t, render(t, "localmodel-manager", "jobNamespace: jobs", onOpenShift), "berth-localmodel-download")
	assert.Equal(t, &constraints{false, []corev1.Capability{}, map[string]string{"type": "MustRunAsNonRoot"}}, scc)
	assert.Equal(t, "jobs", binding.Namespace)
	assert.Equal(t, []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: "Group", Name: "system:serviceaccounts:jobs"}}, binding.Subjects)

	_, binding = grantOf(t, render(t, "localmodel-manager", `jobNamespace: ""`, onOpenShift), "berth-localmodel-download")
	assert.Nil(t, binding)
}

func TestOtherClustersGetNoSCC(t *testing.T) {
	text, err := template(t, "berth", everything(t, ""))
	require.NoError(t, err)
	assert.NotContains(t, text, "security.openshift.io")
}
