package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/storage/tree"
)

func TestACachesJobLeavesAReport(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader("weights"))
	})
	for term, want := range map[string]downloadjob.Report{
		downloadjob.RevisionVariable + "=v1": {Revision: "v1", Bytes: 7, TotalBytes: 7},
		downloadjob.RevisionVariable + "=v0": {Reason: "SourceChanged", Message: "the source has moved from revision v0 to v1"},
		downloadjob.MaxBytesVariable + "=6":  {Reason: "ModelTooLarge", Message: "it has at least 7 B, and the limit is 6 B"},
	} {
		dir := t.TempDir()
		cmd, _ := initializer(t, url+"/m?sig=secret", dir)
		cmd.Env = append(cmd.Env, downloadjob.JobVariable+"=job", term)
		output, err := cmd.CombinedOutput()
		assert.Equal(t, want.Reason != "", err != nil, "%s", output)
		if want.Job = "job"; want.Message != "" {
			want.Message = "cannot download " + url + "/m: " + want.Message
		}
		assert.Equal(t, want, downloadjob.Read(dir, "job"))
		assert.NoFileExists(t, dir+"/"+tree.RecordName, "it would count as a file of the model")
		assert.Zero(t, downloadjob.Read(dir, "another-job"))
	}
}

func TestACachesJobFailsOnOtherFilesThanKServes(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader("weights"))
	})
	for adopted, want := range map[string]downloadjob.Report{"weights": {Revision: "v1"}, "older weights": {Reason: "SourceChanged"}} {
		dir := t.TempDir()
		sum := downloadjob.CopyChecksum(map[string]string{"m": fmt.Sprintf("%x", sha256.Sum256([]byte(adopted))), ".cache/own": "00"})
		cmd, _ := initializer(t, url+"/m", dir)
		cmd.Env = append(cmd.Env, downloadjob.JobVariable+"=job", downloadjob.ChecksumVariable+"="+sum)
		output, err := cmd.CombinedOutput()
		assert.Equal(t, want.Reason != "", err != nil, "%s", output)
		report := downloadjob.Read(dir, "job")
		assert.Equal(t, want, downloadjob.Report{Revision: report.Revision, Reason: report.Reason})
	}
}
