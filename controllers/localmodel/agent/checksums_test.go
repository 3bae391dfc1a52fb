package agent

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// settle makes passes until the checksums that are due have been taken.
func (r *rig) settle() v1alpha1.LocalModelCopy {
	for {
		c := r.pass()
		if r.running != nil {
			<-r.running.done
		} else if r.ended == nil || c.State != v1alpha1.ModelDownloaded {
			return c
		}
	}
}

func (r *rig) editManifest(edit func(*manifest)) {
	m, err := readManifest(r.disk.manifest(folder))
	require.NoError(r.t, err)
	edit(m)
	require.NoError(r.t, m.write(r.disk.manifest(folder)))
}

// corrupt changes a shard, and keeps its size and time.
func (r *rig) corrupt() os.FileInfo {
	shard := r.disk.published(folder) + "/shards/0"
	before, err := os.Stat(shard)
	require.NoError(r.t, err)
	for {
		require.NoError(r.t, os.WriteFile(shard, []byte("bad weights"), 0))
		require.NoError(r.t, os.Chtimes(shard, before.ModTime(), before.ModTime()))
		after, err := os.Stat(shard)
		if require.NoError(r.t, err); changeTime(after) != changeTime(before) { // The kernel's clock is coarse.
			return after
		}
	}
}

func (r *rig) requireRepair() {
	r.t.Helper()
	require.Contains(r.t, r.settle().Message, "shards/0 does not match its checksum")
	require.NoDirExists(r.t, r.disk.published(folder))
	require.Equal(r.t, map[string]string{"config.json": "{}"}, read(r.disk.staged(folder)), "no download can take the bad file for a good one")
	r.download()
	require.Equal(r.t, v1alpha1.ModelDownloaded, r.settle().State)
}

func TestAWriteThatKeepsSizeAndTimeIsRepaired(t *testing.T) {
	r := newRig(t)
	r.download()
	r.settle()
	require.NoError(t, os.Chmod(r.disk.published(folder)+"/shards/0", 0o664))
	require.Equal(t, v1alpha1.ModelDownloaded, r.settle().State, "a pod's fsGroup does no harm")
	r.Agent = New(r.Config)
	r.corrupt()
	r.requireRepair()
}

func TestDamageThatLeavesNoSignIsFoundInTime(t *testing.T) {
	r := newRig(t)
	r.download()
	r.settle()
	info := r.corrupt()
	r.editManifest(func(m *manifest) { m.Files[1].Changed = changeTime(info) })
	require.Equal(t, v1alpha1.ModelDownloaded, r.settle().State, "a settled copy is not read at each pass")
	r.wait(checksumPeriod)
	r.requireRepair()
}

func TestAManifestWithoutChecksumsGetsThem(t *testing.T) {
	r := newRig(t)
	r.write(r.disk.published(folder), model)
	m, err := scanFolder(r.disk.published(folder))
	require.NoError(t, err)
	modified := func(i int) string { return strconv.FormatInt(m.Files[i].Modified, 10) }
	r.write(r.disk.path(manifestsDir), map[string]string{string(folder) + ".json": `{"version":1,"revision":"r1","job":"j","files":[` +
		`{"path":"config.json","size":2,"modified":` + modified(0) + `},{"path":"shards/0","size":11,"modified":` + modified(1) + `}]}`})
	r.entries[0].Revision = "r1"
	require.Equal(t, v1alpha1.ModelDownloaded, r.settle().State)
	r.corrupt()
	r.requireRepair()
}

func TestACopyFromKServeIsReadBeforeOthers(t *testing.T) {
	r := newRig(t)
	r.download()
	r.settle()
	const adoptedURI = "s3://b/of-kserve"
	adopted := modelcache.CopyOf("", adoptedURI)
	r.write(r.disk.published(adopted), model)
	require.NoError(t, r.disk.adopt(adopted, adopted, false))
	r.entries = append(r.entries, v1alpha1.LocalModelInfo{ModelName: "z", SourceModelURI: adoptedURI})
	r.status.Copies[string(adopted)] = v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Adopted: true, Reason: modelcache.ReasonUnread}
	r.wait(checksumPeriod) // Both are due now.

	r.pass()
	assert.Equal(t, adopted, r.running.copy)
	assert.True(t, modelcache.IsUnread(r.status.Copies[string(adopted)]))

	r.settle()
	assert.Empty(t, r.status.Copies[string(adopted)].Reason)
	assert.NotEmpty(t, r.status.Copies[string(adopted)].Checksum)
}

func TestChecksumsOpenNoPipeAndFollowNoLink(t *testing.T) {
	r := newRig(t)
	r.pass()
	outside := filepath.Join(t.TempDir(), "outside")
	require.NoError(t, os.Symlink(outside, r.disk.staged(folder)+"/link"))
	require.NoError(t, syscall.Mkfifo(r.disk.staged(folder)+"/pipe", 0o644))
	r.run(batchv1.JobComplete, downloadjob.Report{}, model)
	r.settle()
	require.NoError(t, os.WriteFile(outside, []byte("new"), 0o644))
	r.wait(checksumPeriod)
	assert.Equal(t, v1alpha1.ModelDownloaded, r.settle().State)
}

// FuzzRecords reads the same bytes as a manifest and as a Job's report.
func FuzzRecords(f *testing.F) {
	f.Add([]byte(`{"version":1,"job":"j","files":[{"path":"a/b","size":2,"modified":1,"sha256":"00"}]}`))
	f.Add([]byte(`{"version":1,"files":[{"path":"../../other"}]}`))
	f.Add([]byte(`{"job":"j","revision":"r","reason":"NotFound"}`))
	dir := f.TempDir()
	name := filepath.Join(dir, downloadjob.ScratchPrefix+"report.json")
	f.Fuzz(func(t *testing.T, data []byte) {
		require.NoError(t, os.WriteFile(name, data, 0o600))
		if report := downloadjob.Read(dir, "j"); report != (downloadjob.Report{}) {
			assert.Equal(t, "j", report.Job)
		}
		m, err := readManifest(name)
		if require.NoError(t, err); m != nil {
			for _, file := range m.Files {
				assert.Regexp(t, "^/copy(/|$)", filepath.Join("/copy", file.Path))
			}
		}
	})
}
