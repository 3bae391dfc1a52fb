package storage

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/storagetest"
)

func TestAnEarlierFileMustMatchItsChecksum(t *testing.T) {
	vars := env.Vars{"STORAGE_EMULATOR_HOST": serve(t, fakeGCS(model)).URL}
	old := with(model, files{"config.json": "[]", "dropped": "old"})
	earlier := &Earlier{Dir: storagetest.Write(t, old)}
	for range 2 { // The second time every version is the same, which must not excuse config.json.
		dest := t.TempDir()
		var versions map[string]string
		_, _, err := downloadInto(t, vars, Request{Source: "gs://b", Dest: dest, Earlier: earlier, OnVersions: func(v map[string]string) { versions = v }})
		require.NoError(t, err)
		storagetest.Require(t, model, dest)
		assert.Equal(t, old, storagetest.Read(t, earlier.Dir))
		before, errBefore := os.Stat(earlier.Dir + "/weights.bin")
		after, errAfter := os.Stat(dest + "/weights.bin")
		require.NoError(t, errors.Join(errBefore, errAfter))
		assert.True(t, os.SameFile(before, after))
		require.Len(t, versions, len(model))
		earlier.Versions = versions
	}
}
