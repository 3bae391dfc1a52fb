package names_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/testing/property"
)

func TestShortenedNamesNeverChange(t *testing.T) {
	assert.Equal(t, strings.Repeat("a", 44)+"-7d3e74a0-predictor", names.Label(strings.Repeat("a", 63), "-predictor"))
	assert.Equal(t, strings.Repeat("a", 54)+"-ffe054fe.example.com", names.Host(strings.Repeat("a", 64)+".example.com"))
}

func TestLabelsAreValidAndDistinct(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		stem := rapid.StringMatching(`[a-z][a-z-]{40,80}`).Draw(t, "stem")
		suffix := rapid.SampledFrom([]string{"", "-predictor", "-predictor-worker"}).Draw(t, "suffix")
		label := names.Label(stem+"a", suffix)
		require.Empty(t, validation.IsDNS1035Label(label))
		require.True(t, strings.HasSuffix(label, suffix))
		require.NotEqual(t, label, names.Label(stem+"b", suffix))
		if whole := stem + "a" + suffix; len(whole) <= 63 {
			require.Equal(t, whole, label)
		}
	})
}
