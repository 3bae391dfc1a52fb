package trainedmodel

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/testing/property"
)

func newModel(name, uri string, memory int64) (m v1alpha1.TrainedModel) {
	m.Name, m.Spec.InferenceService = name, "m"
	m.Spec.Model = v1alpha1.ModelSpec{StorageURI: uri, Memory: *resource.NewQuantity(memory, resource.DecimalSI)}
	return m
}

func TestNoHistoryOverbooksOrEvicts(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		limit := resource.MustParse("10")
		var models []v1alpha1.TrainedModel
		var listed []sidecarapi.Model
		for step := range 20 {
			if len(models) > 0 && rapid.Bool().Draw(t, "delete") {
				i := rapid.IntRange(0, len(models)-1).Draw(t, "which")
				models = slices.Delete(models, i, i+1)
			} else {
				// Later names sort first, so a newcomer would win a tie.
				models = append(models, newModel(fmt.Sprint("m", 99-step), "s3://b/m", rapid.Int64Range(0, 8).Draw(t, "memory")))
			}
			may := rapid.SampledFrom([]access{removeOnly, editListed, addModels}).Draw(t, "may")
			claims := allocate(models, listed, limit, may)
			var used int64
			for _, c := range claims {
				was := slices.ContainsFunc(listed, func(m sidecarapi.Model) bool { return m.Name == c.model.Name })
				require.Equal(t, was || (may == addModels && c.fits.IsTrue()), c.listed != nil)
				if c.isAllocated() {
					used += c.model.Spec.Model.Memory.Value()
				}
			}
			require.LessOrEqual(t, used, limit.Value())
			listed = nil
			require.NoError(t, json.Unmarshal([]byte(list(claims)), &listed))
			require.Equal(t, list(claims), list(allocate(models, listed, limit, may)), "a second pass changes nothing")
		}
	})
}

func TestTheListFitsAConfigMap(t *testing.T) {
	var models []v1alpha1.TrainedModel
	for i := range 2000 {
		models = append(models, newModel(fmt.Sprint("m", i), "s3://b/"+strings.Repeat("a", 600), 0))
	}
	claims := allocate(models, nil, resource.Quantity{}, addModels)
	assert.InDelta(t, maxList, len(list(claims)), 1000)
	assert.Contains(t, claims[len(claims)-1].fits.Message, "size limit of a ConfigMap")
}
