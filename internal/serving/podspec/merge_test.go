package podspec_test

import (
	"cmp"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/property"
)

func parse[T any](t *testing.T, text string) (v T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &v))
	return v
}

func TestMergeContainer(t *testing.T) {
	for name, tc := range map[string]struct{ base, over, want string }{
		"lists merge by key, and command is replaced": {
			"{name: a, command: [x, y], env: [{name: A, value: '1'}], ports: [{containerPort: 80, name: web}]}",
			"{command: [z], env: [{name: B, value: '2'}], ports: [{containerPort: 80, protocol: UDP}]}",
			"{name: a, command: [z], env: [{name: B, value: '2'}, {name: A, value: '1'}], ports: [{containerPort: 80, name: web, protocol: UDP}]}",
		},
		"a variable has one source": {
			"{env: [{name: A, value: '1'}]}", "{env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]}", "{env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]}",
		},
		"a probe has one handler": {
			"{readinessProbe: {httpGet: {port: 1}, periodSeconds: 5}}", "{readinessProbe: {tcpSocket: {port: 2}}}", "{readinessProbe: {tcpSocket: {port: 2}, periodSeconds: 5}}",
		},
		"timing alone keeps the handler": {
			"{livenessProbe: {exec: {command: [ok]}}}", "{livenessProbe: {periodSeconds: 9}}", "{livenessProbe: {exec: {command: [ok]}, periodSeconds: 9}}",
		},
		"a GPU request follows its limit": {
			"{resources: {requests: {a.io/gpu: 1}, limits: {a.io/gpu: 1}}}", "{resources: {limits: {a.io/gpu: 2}}}", "{resources: {requests: {a.io/gpu: 2}, limits: {a.io/gpu: 2}}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := podspec.MergeContainer(parse[corev1.Container](t, tc.base), parse[corev1.Container](t, tc.over))
			require.NoError(t, err)
			assert.Equal(t, parse[corev1.Container](t, tc.want), got)
		})
	}
}

func TestMergePodReplacesAVolumeWhole(t *testing.T) {
	got, err := podspec.MergePod(
		parse[corev1.PodSpec](t, "{volumes: [{name: v, emptyDir: {}}], nodeSelector: {a: '1'}, tolerations: [{key: old}]}"),
		parse[corev1.PodSpec](t, "{volumes: [{name: v, secret: {secretName: s}}], nodeSelector: {b: '2'}, tolerations: [{key: new}]}"))
	require.NoError(t, err)
	assert.Equal(t, parse[corev1.PodSpec](t, "{volumes: [{name: v, secret: {secretName: s}}], nodeSelector: {a: '1', b: '2'}, tolerations: [{key: new}]}"), got)
}

var validContainers = rapid.Custom(func(t *rapid.T) corev1.Container {
	c := corev1.Container{Name: "c", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}}
	for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"A", "B", "C"}), rapid.ID).Draw(t, "names") {
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: rapid.StringMatching("[xy]?").Draw(t, "value")})
	}
	request := rapid.Int64Range(0, 4).Draw(t, "request")
	if limit := rapid.Int64Range(0, 4).Draw(t, "limit"); limit > 0 {
		c.Resources.Limits["cpu"] = *resource.NewQuantity(max(limit, request), resource.DecimalSI)
	}
	if request > 0 {
		c.Resources.Requests["cpu"] = *resource.NewQuantity(request, resource.DecimalSI)
	}
	return c
})

func TestMergingValidContainersGivesAValidOne(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		base, over := validContainers.Draw(t, "base"), validContainers.Draw(t, "over")
		baseBefore, overBefore := base.String(), over.String()
		got, err := podspec.MergeContainer(base, over)
		require.NoError(t, err)
		require.Equal(t, []string{baseBefore, overBefore}, []string{base.String(), over.String()}, "the inputs are left alone")
		require.Empty(t, podspec.ValidateContainer(&got, nil))

		for _, env := range append(base.Env, over.Env...) {
			require.Equal(t, cmp.Or(podspec.EnvVar(&over, env.Name), &env), podspec.EnvVar(&got, env.Name))
		}
		for name, limit := range over.Resources.Limits {
			require.True(t, limit.Equal(got.Resources.Limits[name]))
		}
		again, err := podspec.MergeContainer(got, over)
		require.NoError(t, err)
		require.Equal(t, got.String(), again.String(), "merging twice changes nothing")
	})
}

func TestLiteralSurvivesTheKubelet(t *testing.T) {
	// The kubelet turns $$ into $ and $(NAME) into a value, from left to right.
	expansion := regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	property.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[$(){}A]*`).Draw(t, "text")
		require.Equal(t, text, expansion.ReplaceAllStringFunc(podspec.Literal(text), func(match string) string {
			return map[bool]string{true: "$", false: "leaked"}[match == "$$"]
		}))
	})
}
