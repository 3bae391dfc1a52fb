package storage

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/storage/tree"
)

func downloadOn(t *testing.T, vars env.Vars, req Request) (Result, error) {
	client, err := NewClient(vars)
	require.NoError(t, err)
	return client.Download(t.Context(), req)
}

func TestAPinnedCommitOutlivesItsBranch(t *testing.T) {
	vars := env.Vars{"HF_ENDPOINT": serve(t, fakeHub(t)).URL}
	first := requireDownload(t, vars, "hf://org/model", model)
	req := Request{Source: "hf://org/model", Dest: t.TempDir(), Revision: first.Revision}
	_, err := downloadOn(t, vars, req)
	require.NoError(t, err)
	storagetest.Require(t, model, req.Dest)
}

func TestTermsAreKept(t *testing.T) {
	vars := s3At(serve(t, fakeS3(model)).URL)
	first := requireDownload(t, vars, "s3://b", model)
	unsized := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write([]byte(strings.Repeat("x", 1<<20)))
	})
	for _, c := range []struct {
		Request
		want fault.Kind
	}{
		{Request{Source: "s3://b", Revision: first.Revision, MaxBytes: first.Bytes}, ""},
		{Request{Source: "s3://b", Revision: "earlier"}, downloadjob.ReasonSourceChanged},
		{Request{Source: "s3://b", MaxBytes: first.Bytes - 1}, downloadjob.ReasonTooLarge},
		{Request{Source: unsized.URL + "/unsized", MaxBytes: 1000}, downloadjob.ReasonTooLarge},
	} {
		c.Dest = t.TempDir()
		_, err := downloadOn(t, vars, c.Request)
		assert.Equal(t, c.want, fault.KindOf(err), "%+v: %v", c.Request, err)
	}
}

func TestNoSourceCanForgeAReport(t *testing.T) {
	_, err := tree.CleanName(downloadjob.ScratchPrefix + "report.json")
	assert.Error(t, err)
}
