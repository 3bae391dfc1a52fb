package llminferenceservice

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"
)

func TestAnAdapterIsHeldToItsFirstVersionUntilItsSourceChanges(t *testing.T) {
	list := func(uri string) []sidecarapi.Model {
		return []sidecarapi.Model{{Name: "sql", Spec: sidecarapi.Spec{StorageURI: uri}}}
	}
	loaded := func(version string) sidecarapi.Report {
		return sidecarapi.Report{"sql": {Digest: list("hf://a/b")[0].Spec.Digest(), Phase: sidecarapi.Loaded, Version: version}}
	}
	reports := adapterReports{"first": loaded("one"), "second": loaded("two")}
	held := withVersions(list("hf://a/b"), nil, reports)
	state := adapterWatch{held, map[string]string{"first": "", "second": ""}}.states(reports)[0]
	assert.Equal(t, []any{"one", "Loading", int32(1)}, []any{state.Version, state.State, state.LoadedPods})

	stored, err := json.Marshal(held)
	require.NoError(t, err)
	assert.Equal(t, held, withVersions(list("hf://a/b"), stored, adapterReports{"later": loaded("three")}))
	assert.Equal(t, list("hf://a/c"), withVersions(list("hf://a/c"), stored, reports))
}
