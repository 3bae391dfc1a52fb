package podspec_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/berth-serving/berth/internal/serving/podspec"
)

// Every field is filled, so this also fails if Kubernetes adds one of a shape that the walk misses.
func TestExpandStringsReachesEveryString(t *testing.T) {
	for seed := range int64(20) {
		var given corev1.Container
		randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 2).Funcs(
			func(s *string, c randfill.Continue) { *s = "{{" + c.String(4) },
			func(s *corev1.ResourceName, _ randfill.Continue) { *s = "{{gpu" },
			func(q *resource.Quantity, _ randfill.Continue) { *q = resource.MustParse("1") },
			func(p *intstr.IntOrString, _ randfill.Continue) { *p = intstr.FromString("{{port") },
		).Fill(&given)
		before, err := json.Marshal(given)
		require.NoError(t, err)

		got, err := podspec.ExpandStrings(given, nil, func(s string) (string, error) { return strings.ReplaceAll(s, "{{", "[["), nil })
		require.Nil(t, err)
		expanded, _ := json.Marshal(got)
		assert.JSONEq(t, strings.ReplaceAll(string(before), "{{", "[["), string(expanded))
		after, _ := json.Marshal(given)
		assert.Equal(t, before, after, "the input is left alone")
	}
}

func TestExpandStringsReportsTheFirstError(t *testing.T) {
	_, err := podspec.ExpandStrings(corev1.Container{Args: []string{"plain", "{{a", "{{b"}}, nil, func(s string) (string, error) { return "", errors.New(s) })
	assert.EqualError(t, err, "args[1]: Invalid value: {{a")
}
