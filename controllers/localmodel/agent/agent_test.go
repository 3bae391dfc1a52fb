package agent

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/property"
)

const uri = "s3://b/m"

var (
	folder = modelcache.CopyOf("", uri)
	model  = map[string]string{"config.json": "{}", "shards/0": "the weights"}
)

// A rig is an agent with a real disk, a clock that the test moves, and no API server.
type rig struct {
	*Agent
	t       *testing.T
	clock   *clocktesting.FakePassiveClock
	entries []v1alpha1.LocalModelInfo
	status  v1alpha1.LocalModelNodeStatus
	jobs    []batchv1.Job
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clock: clocktesting.NewFakePassiveClock(time.Unix(1e9, 0))}
	r.Agent = New(Config{Node: "node.example", Root: t.TempDir(), HostPath: "/models", Clock: r.clock, Watch: func(string) {}})
	r.entries = []v1alpha1.LocalModelInfo{{ModelName: "m", SourceModelURI: uri, ModelSize: new(resource.MustParse("1Ki"))}}
	return r
}

func (r *rig) pass() v1alpha1.LocalModelCopy {
	r.status = r.sync(r.t.Context(), desiredCopies(r.entries), r.status, r.jobs, true)
	r.noteExpiries(r.jobs)
	require.NoError(r.t, r.sweep(r.status))
	return r.status.Copies[string(folder)]
}

func (r *rig) write(dir string, files map[string]string) {
	for name, content := range files {
		name = filepath.Join(dir, name)
		require.NoError(r.t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(r.t, os.WriteFile(name, []byte(content), 0o644))
	}
}

// read returns the files under dir, which are none if it is absent.
func read(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(name string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, _ := os.ReadFile(name)
			files[name[len(dir)+1:]] = string(content)
		}
		return err
	})
	return files
}

// run plays the Job that the agent has asked for. It is still running if end is empty.
func (r *rig) run(end batchv1.JobConditionType, report downloadjob.Report, files map[string]string) {
	report.Job = r.status.Copies[string(folder)].Job
	r.write(r.disk.staged(folder), files)
	require.NoError(r.t, report.Write(r.disk.staged(folder)))
	job := batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: report.Job}, Spec: batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(60))}}
	if end != "" {
		job.Status.Conditions = []batchv1.JobCondition{{Type: end, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(r.clock.Now())}}
	}
	r.jobs = []batchv1.Job{job}
}

func (r *rig) download() {
	r.pass()
	r.run(batchv1.JobComplete, downloadjob.Report{Revision: "r1"}, model)
	require.Equal(r.t, v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Revision: "r1", Bytes: 13}, r.pass())
	require.Equal(r.t, model, read(r.disk.published(folder)))
	r.entries[0].Revision = "r1"
}

func (r *rig) wait(d time.Duration) { r.clock.SetTime(r.clock.Now().Add(d)) }

func TestRetriesBackOff(t *testing.T) {
	r := newRig(t)
	r.pass()
	for _, seconds := range []time.Duration{5, 10, 20, 40, 80, 160, 320, 640, 1280, 1800, 1800} {
		r.run(batchv1.JobFailed, downloadjob.Report{Reason: "NotFound", Message: "no such key"}, nil)
		failed := r.pass()
		require.Equal(t, "no such key", failed.Message)
		if r.wait(seconds*time.Second - time.Second); seconds > 60 {
			r.jobs = nil // Its time to live is over.
		}
		require.Equal(t, failed, r.pass())
		r.wait(time.Second)
		require.NotEqual(t, failed.Job, r.pass().Job)
	}
	for name, remedy := range map[string]func(){
		"an edit":       func() { r.entries[0].ServiceAccountName = "models" },
		"a deleted Job": func() { r.jobs = nil },
	} {
		r.run(batchv1.JobFailed, downloadjob.Report{}, nil)
		require.Equal(t, modelcache.ReasonJobFailed, r.pass().Reason)
		remedy()
		assert.Equal(t, v1alpha1.ModelDownloadPending, r.pass().State, "%s ends the wait", name)
	}
}

func TestProgressIsReportedAtIntervals(t *testing.T) {
	r := newRig(t)
	r.pass()
	r.run("", downloadjob.Report{Bytes: 1, TotalBytes: 9}, nil)
	assert.EqualValues(t, 1, r.pass().Bytes)
	r.writtenAt = r.clock.Now()
	r.run("", downloadjob.Report{Bytes: 2, TotalBytes: 9}, nil)
	assert.EqualValues(t, 1, r.pass().Bytes)
	r.wait(progressInterval)
	assert.EqualValues(t, 2, r.pass().Bytes)
}

func TestWhatAJobLeavesIsChecked(t *testing.T) {
	for reason, files := range map[string]map[string]string{"NothingDownloaded": nil, "ModelTooLarge": {"big": string(make([]byte, 1025))}} {
		r := newRig(t)
		r.pass()
		r.run(batchv1.JobComplete, downloadjob.Report{}, files)
		assert.Equal(t, reason, r.pass().Reason)
		assert.Empty(t, read(r.Root))
	}
}

func TestAReportThatIsNoFileIsIgnored(t *testing.T) {
	r := newRig(t)
	r.pass()
	r.run("", downloadjob.Report{Revision: "r1"}, nil)
	reports, err := filepath.Glob(r.disk.staged(folder) + "/" + downloadjob.ScratchPrefix + "*")
	require.NoError(t, err)
	require.NoError(t, os.Remove(reports[0]))
	require.NoError(t, syscall.Mkfifo(reports[0], 0o644))
	assert.Empty(t, r.pass().Revision)
}

func TestDamageIsRepaired(t *testing.T) {
	for want, damage := range map[string]func(r *rig, shard string) error{
		"shards/0 was removed":           func(_ *rig, shard string) error { return os.Remove(shard) },
		"shards/0 has 0 of its 11 bytes": func(_ *rig, shard string) error { return os.Truncate(shard, 0) },
		"shards/0 was modified":          func(_ *rig, shard string) error { return os.Chtimes(shard, time.Time{}, time.Unix(1, 0)) },
		"its manifest was removed":       func(r *rig, _ string) error { return os.WriteFile(r.disk.manifest(folder), []byte(`{"version":2}`), 0) },
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			r.download()
			require.NoError(t, damage(r, r.disk.published(folder)+"/shards/0"))
			assert.Contains(t, r.pass().Message, want)
			assert.NoDirExists(t, r.disk.published(folder))
			r.pass()
			assert.FileExists(t, r.disk.staged(folder)+"/config.json", "what is whole is not fetched again")
			r.download()
		})
	}
}

func TestARepairDoesNotMixRevisions(t *testing.T) {
	r := newRig(t)
	r.download()
	require.NoError(t, os.Remove(r.disk.published(folder)+"/shards/0"))
	r.pass()
	r.entries[0].Revision = "r2"
	r.pass()
	r.run(batchv1.JobComplete, downloadjob.Report{Revision: "r2"}, map[string]string{"new": "model"})
	r.pass()
	assert.Equal(t, map[string]string{"new": "model"}, read(r.disk.published(folder)))
}

func TestDownloadsShareTheFreeSpace(t *testing.T) {
	r := newRig(t)
	size := resource.NewQuantity(r.disk.free()/3*2, resource.BinarySI)
	r.entries = []v1alpha1.LocalModelInfo{{ModelName: "first", SourceModelURI: "s3://b/first", ModelSize: size}, {ModelName: "m", SourceModelURI: uri, ModelSize: size}}
	for range 2 {
		assert.Equal(t, modelcache.ReasonNoSpace, r.pass().Reason)
	}
	r.entries = r.entries[1:]
	assert.NotEmpty(t, r.pass().Job)
}

func TestKServesFolders(t *testing.T) {
	r := newRig(t)
	partial, unreferenced := modelcache.CopyOf("", "s3://b/partial"), modelcache.CopyOf("", "s3://b/gone")
	r.entries = append(r.entries,
		v1alpha1.LocalModelInfo{ModelName: "m", Namespace: "one", SourceModelURI: uri},
		v1alpha1.LocalModelInfo{ModelName: "m", Namespace: "two", SourceModelURI: uri},
		v1alpha1.LocalModelInfo{ModelName: "partial", SourceModelURI: "s3://b/partial"})
	r.status.ModelStatus = map[string]v1alpha1.ModelStatus{
		"m": v1alpha1.ModelDownloaded, "one/m": v1alpha1.ModelDownloaded, "two/m": v1alpha1.ModelDownloaded, "partial": v1alpha1.ModelDownloading,
	}
	for _, c := range []modelcache.Copy{folder, partial, unreferenced, "someone-elses"} {
		r.write(r.disk.published(c), model)
	}
	r.write(r.disk.path(trashDir), map[string]string{"keep": "an administrator's"})
	r.write(r.disk.path("models"), map[string]string{"README": "a plain file"})

	assert.Equal(t, v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloaded, Adopted: true, Bytes: 13, Reason: modelcache.ReasonUnread}, r.pass())
	for _, namespace := range []string{"", "one", "two"} {
		assert.Equal(t, model, read(r.disk.published(modelcache.CopyOf(namespace, uri))))
		assert.Equal(t, v1alpha1.ModelDownloaded, r.status.ModelStatus[modelcache.StatusKey(namespace, "m")])
	}
	assert.NoDirExists(t, r.disk.published(partial))
	assert.NoDirExists(t, r.disk.published(unreferenced))
	assert.Equal(t, model, read(r.disk.published("someone-elses")))
	assert.FileExists(t, r.disk.path(trashDir, "keep"))
	assert.FileExists(t, r.disk.path("models", "README"))

	require.NoError(t, os.Remove(r.disk.published(folder+"-one")+"/config.json"))
	r.pass()
	assert.Empty(t, read(r.disk.staged(folder+"-one")), "a tenant's Job must not write to files that others share")
}

// adoptFor has the agent take over one folder of KServe's, which a cache in each namespace uses.
func (r *rig) adoptFor(namespaces ...string) {
	r.entries, r.status.ModelStatus = nil, map[string]v1alpha1.ModelStatus{}
	for _, namespace := range namespaces {
		r.entries = append(r.entries, v1alpha1.LocalModelInfo{ModelName: "m", Namespace: namespace, SourceModelURI: uri})
		r.status.ModelStatus[namespace+"/m"] = v1alpha1.ModelDownloaded
	}
	r.write(r.disk.published(folder), model)
	r.pass()
}

func TestKServesPathLastsAsLongAsAnAdoptedCopy(t *testing.T) {
	r := newRig(t)
	r.adoptFor("one", "two")
	for len(r.entries) > 0 {
		assert.FileExists(t, r.disk.published(folder)+"/shards/0")
		r.entries = r.entries[1:]
		r.pass()
	}
	assert.Empty(t, read(r.Root))
}

func TestAClusterCacheTakesKServesPathFromATenant(t *testing.T) {
	r := newRig(t)
	cluster := r.entries
	r.adoptFor("one")
	r.entries = append(cluster, r.entries...)
	r.pass()
	assert.NoFileExists(t, r.disk.published(folder)+"/shards/0")
	r.download()
	assert.Equal(t, model, read(r.disk.published(folder+"-one")))
}

func TestAnAdministratorsLinkStays(t *testing.T) {
	r := newRig(t)
	r.pass()
	link := r.disk.published(modelcache.CopyOf("", "s3://b/other"))
	require.NoError(t, os.Symlink("elsewhere", link))
	r.pass()
	assert.FileExists(t, link)
}

// Whatever happens, after a pass a copy is in models/ exactly when it is whole, and status agrees.
func TestNoHistoryShowsHalfAModel(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		r := newRig(t)
		asked := func() bool {
			return r.status.Copies[string(folder)].Job != "" && isDir(r.disk.staged(folder)) && len(r.jobs) == 0
		}
		steps := []func(){
			func() { r.wait(lastRetry) },
			func() { r.jobs = nil },
			func() { r.status = v1alpha1.LocalModelNodeStatus{} },
			func() { r.Agent = New(r.Config) },
			func() { _ = os.Truncate(r.disk.published(folder)+"/shards/0", 1) },
			func() { _ = os.RemoveAll(r.disk.path(rapid.SampledFrom(ownDirs).Draw(rt, "dir"))) },
			func() {
				end := rapid.SampledFrom([]batchv1.JobConditionType{"", batchv1.JobFailed, batchv1.JobComplete}).Draw(rt, "end")
				if r.jobs = nil; asked() && end == batchv1.JobComplete {
					r.run(end, downloadjob.Report{}, model)
				} else if asked() {
					r.run(end, downloadjob.Report{}, map[string]string{"shards/0": "the w"})
				}
			},
		}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)+2), 1, 20).Draw(rt, "steps") {
			steps[min(step, len(steps)-1)]()
			if r.pass().State == v1alpha1.ModelDownloaded {
				require.Equal(rt, model, read(r.disk.published(folder)))
			} else {
				require.NoDirExists(rt, r.disk.published(folder))
			}
		}
	})
}
