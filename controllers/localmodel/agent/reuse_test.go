package agent

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

var refreshed = modelcache.CopyOfVersion("", uri, "0123abcd")

// beginRefresh returns the folder in which the new version's Job finds the earlier one.
func (r *rig) beginRefresh() string {
	next := r.entries[0]
	next.Version, next.VersionState, next.Revision = "0123abcd", v1alpha1.VersionFetching, ""
	r.entries = append(r.entries, next)
	r.pass()
	return filepath.Join(r.disk.staged(modelcache.CopyOfEntry(&next)), downloadjob.EarlierDir)
}

// endRefresh plays a Job that keeps the shard, and fetches another config.
func (r *rig) endRefresh(earlier string) v1alpha1.LocalModelCopy {
	require.NoError(r.t, link(earlier+"/shards/0", r.disk.staged(refreshed)+"/shards/0"))
	r.write(r.disk.staged(refreshed), map[string]string{"config.json": "new"})
	r.jobs = []batchv1.Job{{
		ObjectMeta: metav1.ObjectMeta{Name: r.status.Copies[string(refreshed)].Job},
		Status:     batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}},
	}}
	r.pass()
	return r.status.Copies[string(refreshed)]
}

func TestARefreshSharesTheFilesThatStay(t *testing.T) {
	r := newRig(t)
	r.pass()
	require.NoError(t, downloadjob.WriteVersions(r.disk.staged(folder), map[string]string{"shards/0": "v1", "absent": "v1"}))
	r.download()
	r.settle()

	earlier := r.beginRefresh()
	assert.Equal(t, v1alpha1.ModelDownloaded, r.status.ModelStatus["m"], "that is the current version's state")
	assert.NoFileExists(t, r.disk.staged(refreshed)+"/shards/0", "another image would overwrite it under the running pods")
	versions := map[string]string{}
	downloadjob.ReadVersions(earlier, func(path, version string) { versions[path] = version })
	assert.Equal(t, map[string]string{"shards/0": "v1"}, versions)

	assert.Equal(t, v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Bytes: 14, ReusedBytes: 11}, r.endRefresh(earlier))
	assert.Equal(t, v1alpha1.ModelDownloaded, r.settle().State, "a link does no damage")
	assert.Equal(t, model, read(r.disk.published(folder)))

	r.entries = r.entries[1:]
	r.pass()
	assert.NoDirExists(t, r.disk.published(folder))
	assert.Equal(t, map[string]string{"config.json": "new", "shards/0": "the weights"}, read(r.disk.published(refreshed)))
}

func TestARefreshDoesNotHideDamage(t *testing.T) {
	r := newRig(t)
	r.download()
	r.settle()
	info := r.corrupt()
	r.editManifest(func(m *manifest) { m.Files[1].Changed = changeTime(info) })
	r.endRefresh(r.beginRefresh())
	r.entries = r.entries[1:]
	for r.pass(); r.running != nil || r.ended != nil; r.pass() {
		if r.running != nil {
			<-r.running.done
		}
	}
	assert.Contains(t, r.status.Copies[string(refreshed)].Message, "shards/0 does not match its checksum")
}

func TestARefreshGetsNoFileThatAnotherNamespaceHas(t *testing.T) {
	for want, namespaces := range map[int][]string{len(model): {"one"}, 0: {"one", "two"}} {
		r := newRig(t)
		r.adoptFor(namespaces...)
		assert.Len(t, read(r.beginRefresh()), want)
	}
}

func TestACopysChecksumCoversItsVisibleFiles(t *testing.T) {
	sum := func(files ...file) string { return (&manifest{Files: files}).checksum() }
	weights := file{Path: "weights", SHA256: "1"}
	assert.Equal(t, sum(weights), sum(file{Path: ".cache/huggingface/weights.metadata"}, weights))
	assert.NotEqual(t, sum(weights), sum(file{Path: "weights", SHA256: "2"}))
	assert.Empty(t, sum(weights, file{Path: "unread"}))
}
