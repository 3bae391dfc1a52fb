package sidecarreport

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
)

func TestOnlyListedModelsOfAReportAreKept(t *testing.T) {
	sent := sidecarapi.Report{}
	for i := range 20_000 {
		sent[fmt.Sprint("m", i)] = sidecarapi.Progress{Digest: "d", Phase: sidecarapi.Loaded}
	}
	text, err := json.Marshal(sent)
	require.NoError(t, err)
	got, err := Read(strings.NewReader(string(text)), sets.New("m7", "absent"))
	require.NoError(t, err)
	assert.Equal(t, sidecarapi.Report{"m7": sent["m7"]}, got)

	for _, broken := range []string{"", "[]", `{"m7": {}`, `{"m7": {"message": "` + strings.Repeat("x", 4*maxEntry) + `"}}`} {
		_, err := Read(strings.NewReader(broken), sets.New("m7"))
		assert.Error(t, err, "%.20s", broken)
	}
}
