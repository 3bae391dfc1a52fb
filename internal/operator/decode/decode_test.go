package decode_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/testing/property"
)

var spec = field.NewPath("spec")

func TestStrict(t *testing.T) {
	for input, want := range map[string]string{
		`{"hostname": "a"}`:                                    "",
		`{"hostName": "a"}`:                                    `spec.hostName: Forbidden: unknown field; did you mean "hostname"?`,
		`{"zzzzzz": 1}`:                                        "spec.zzzzzz: Forbidden: unknown field; remove it, or check its indentation",
		`{"hostIPC": "true"}`:                                  "spec.hostIPC: Invalid value: must be true or false, without quotes",
		`{"priority": 3000000000}`:                             "spec.priority: Invalid value: must be a whole number of at most 32 bits",
		`{"containers": {}}`:                                   "spec.containers: Invalid value: must be a list",
		`{"nodeSelector": {"gpu": true}}`:                      "spec.nodeSelector[gpu]: Invalid value: must be a string; put it in quotes",
		`{"overhead": {"cpu": "hunter2"}}`:                     "spec.overhead[cpu]: Invalid value: must be a quantity such as 500m or 2Gi",
		`{"volumes": [{}, {"emptyDir": {"medum": "Memory"}}]}`: `spec.volumes[1].emptyDir.medum: Forbidden: unknown field; did you mean "medium"?`,
		`[]`: "spec: Invalid value: must be an object",
	} {
		errs := decode.Strict([]byte(input), &corev1.PodSpec{}, spec)
		if want == "" {
			assert.Empty(t, errs, input)
		} else {
			assert.EqualError(t, errs.ToAggregate(), want, input)
		}
	}
}

func TestLenientKeepsTheRest(t *testing.T) {
	var pod corev1.PodSpec
	errs := decode.Lenient([]byte(`{"unknown": 1, "priority": "high", "containers": [7, {"name": "b", "args": 1}], "hostname": "h"}`), &pod, spec)
	assert.Len(t, errs, 3)
	assert.Equal(t, corev1.PodSpec{Hostname: "h", Containers: []corev1.Container{{}, {Name: "b"}}}, pod)
}

func anyJSON(depth int) *rapid.Generator[any] {
	scalar := rapid.SampledFrom([]any{nil, true, 1, -1.5, 1 << 40, "", "x", "1Gi"})
	if depth == 0 {
		return scalar
	}
	keys := rapid.SampledFrom([]string{"containers", "name", "resources", "limits", "affinity", "nodeAffinity", "priority", "ports", "port", "other"})
	return rapid.OneOf(scalar, rapid.SliceOfN(anyJSON(depth-1), 0, 2).AsAny(), rapid.MapOfN(keys, anyJSON(depth-1), 1, 4).AsAny())
}

func TestFaultsAgreeWithTheStandardDecoder(t *testing.T) {
	documents := anyJSON(5)
	property.Check(t, func(t *rapid.T) {
		data, err := json.Marshal(documents.Draw(t, "document"))
		require.NoError(t, err)

		var salvaged corev1.PodSpec
		errs := decode.Lenient(data, &salvaged, spec)
		require.Equal(t, json.Unmarshal(data, &corev1.PodSpec{}) != nil, len(errs) > 0, "%s: %v", data, errs)
		for _, e := range errs {
			require.Equal(t, field.ErrorTypeTypeInvalid, e.Type, "each fault is traced to a value")
		}
		require.GreaterOrEqual(t, len(decode.Strict(data, &corev1.PodSpec{}, spec)), len(errs))

		clean, err := json.Marshal(salvaged)
		require.NoError(t, err)
		require.Empty(t, decode.Strict(clean, &corev1.PodSpec{}, spec))
	})
}

func TestAQuantityThatWouldTakeHoursIsRefused(t *testing.T) {
	for _, quantity := range []string{"1e-999999999", " 1E+2000000000", "\u00a0.5e999999999", strings.Repeat("9", 1<<20)} {
		data := []byte(`{"hostname": "1e999999999", "overhead": {"cpu": "` + quantity + `", "memory": "1e9"}}`)
		const want = "spec.overhead[cpu]: Invalid value: must be a quantity such as 500m or 2Gi"
		assert.EqualError(t, decode.Strict(data, &corev1.PodSpec{}, spec).ToAggregate(), want)
		var pod corev1.PodSpec
		assert.EqualError(t, decode.Lenient(data, &pod, spec).ToAggregate(), want)
		assert.Equal(t, "1e999999999", pod.Hostname, "a string may look like one")
		assert.EqualValues(t, 1e9, pod.Overhead.Memory().Value())
	}
}

func TestCheckSize(t *testing.T) {
	pod := func(containers, variables int) *corev1.Pod {
		c := corev1.Container{Env: make([]corev1.EnvVar, variables)}
		return &corev1.Pod{Spec: corev1.PodSpec{Containers: slices.Repeat([]corev1.Container{c}, containers)}}
	}
	assert.Nil(t, decode.CheckSize(pod(3, 1000)))
	assert.Nil(t, decode.CheckSize(pod(50, 200)))
	assert.EqualError(t, decode.CheckSize(pod(1, 1001)), "spec.containers[0].env: Too many: 1001: must have at most 1000 items")
	assert.ErrorContains(t, decode.CheckSize(pod(5, 1000)), "spec.containers[3].env: Forbidden: there are too many long lists")
}

func TestADocumentIsBoundedWithItsAliasesWrittenOut(t *testing.T) {
	var got map[string][]string
	require.NoError(t, decode.YAML("a: &a [x, z]\nb: *a", &got))
	assert.Equal(t, []string{"x", "z"}, got["b"])
	for name, text := range map[string]string{
		"aliases": "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 900) + "]",
		"depth":   strings.Repeat("[", 5000) + strings.Repeat("]", 5000),
		"a cycle": "a: &a [*a]",
		"size":    strings.Repeat("x", 1<<20),
	} {
		assert.ErrorContains(t, decode.YAML(text, new(any)), "at most 262144 bytes and 64 levels", name)
	}

	type holder struct {
		Spec struct {
			Inline runtime.RawExtension `json:"inline"`
		}
	}
	var deep holder
	deep.Spec.Inline.Raw = []byte(strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000))
	assert.ErrorContains(t, decode.CheckSize(&deep), "spec.inline: Invalid value: may have at most")
}
