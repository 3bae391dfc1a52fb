package agent

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

const (
	reasonRepairing = "Repairing"
	reasonDiskError = "DiskError"

	firstRetry = 5 * time.Second
	lastRetry  = 30 * time.Minute
	// nonceLength makes a Job's name one that no tenant can guess.
	nonceLength = 8
)

// A tenant can forge a report, so only a reason that matches this reaches status.
var validReason = regexp.MustCompile(`^[A-Z][A-Za-z]{0,63}$`)

var adviceByReason = map[string]string{
	downloadjob.ReasonTooLarge:      "; raise spec.modelSize",
	downloadjob.ReasonSourceChanged: "; restore the source, or give spec.refresh a new value to fetch what it has now",
}

// download takes the next step for an incomplete copy. Job is the one that the copy's status names, or nil
// if that does not exist.
func (a *Agent) download(d desiredCopy, last v1alpha1.LocalModelCopy, job *batchv1.Job, freeSpace *int64) (v1alpha1.LocalModelCopy, error) {
	if last.RetryAt != nil && !a.retryIsDue(d, last, job) {
		return last, nil
	}
	if last.RetryAt != nil || last.Job == "" || !isDir(a.disk.staged(d.copy)) {
		return a.request(d, last, freeSpace)
	}
	if job == nil { // The manager has not started it yet, or will create it again.
		last.State = v1alpha1.ModelDownloadPending
		return last, nil
	}

	report := downloadjob.Read(a.disk.staged(d.copy), job.Name)
	if modelcache.IsRevision(report.Revision) {
		last.Revision = report.Revision
	}
	switch end := modelcache.JobEnd(job); {
	case end == nil:
		if last.State != v1alpha1.ModelDownloading || a.Clock.Since(a.writtenAt) >= progressInterval {
			last.Bytes, last.TotalBytes = report.Bytes, report.TotalBytes
		}
		last.State = v1alpha1.ModelDownloading
		return last, nil
	case end.Type == batchv1.JobComplete:
		return a.publish(d, last)
	case validReason.MatchString(report.Reason):
		return a.fail(last, report.Reason, report.Message), nil
	default:
		return a.fail(last, modelcache.ReasonJobFailed, fmt.Sprintf("the pod of Job %s/%s was stopped, or failed without a report", job.Namespace, job.Name)), nil
	}
}

// retryIsDue reports whether to retry a failed download. Editing the cache or deleting the failed Job
// skips the wait.
func (a *Agent) retryIsDue(d desiredCopy, last v1alpha1.LocalModelCopy, job *batchv1.Job) bool {
	now := a.Clock.Now()
	deleted := job == nil && now.Before(a.expiries[last.Job])
	edited := !strings.HasSuffix(last.Job[:max(len(last.Job)-nonceLength, 0)], d.specHash)
	return deleted || edited || !now.Before(last.RetryAt.Time)
}

// request makes the staging folder, and asks the manager for a Job by putting its name in status. It
// subtracts the space that the Job needs from freeSpace.
func (a *Agent) request(d desiredCopy, last v1alpha1.LocalModelCopy, freeSpace *int64) (v1alpha1.LocalModelCopy, error) {
	next := v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloadPending, Failures: last.Failures}
	if last.Reason == reasonRepairing {
		next.Reason, next.Message = last.Reason, last.Message
	}
	next.Bytes = diskUsage(a.disk.staged(d.copy))
	if need := d.limit - next.Bytes; need > 0 && need > *freeSpace {
		next.Reason = modelcache.ReasonNoSpace
		next.Message = fmt.Sprintf("the disk at %s has too little free space for modelSize, which needs %s more", a.HostPath, bytesize.Size(need))
		return next, nil
	} else if need > 0 {
		*freeSpace -= need
	}
	next.Job = names.Label(strings.ReplaceAll(d.name+"-"+a.Node, ".", "-"), "-"+d.specHash+strings.ToLower(rand.Text()[:nonceLength]))
	return next, a.disk.stage(d)
}

func (a *Agent) fail(last v1alpha1.LocalModelCopy, reason, message string) v1alpha1.LocalModelCopy {
	wait := min(firstRetry<<min(last.Failures, 16), lastRetry)
	return v1alpha1.LocalModelCopy{
		State: v1alpha1.ModelDownloadError, Reason: reason, Message: conditions.Clip(message + adviceByReason[reason]),
		Job: last.Job, Failures: last.Failures + 1, RetryAt: new(metav1.NewTime(a.Clock.Now().Add(wait)).Rfc3339Copy()),
	}
}

// publish checks what a Job has staged, and then moves it into place. The size and revision are checked
// again, because the Job may have run an image that ignores them.
func (a *Agent) publish(d desiredCopy, last v1alpha1.LocalModelCopy) (v1alpha1.LocalModelCopy, error) {
	refuse := func(reason, format string, args ...any) (v1alpha1.LocalModelCopy, error) {
		return a.fail(last, reason, fmt.Sprintf(format, args...)), a.disk.discard(a.disk.staged(d.copy))
	}
	m, err := scanFolder(a.disk.staged(d.copy))
	switch {
	case err != nil:
		return refuse(reasonDiskError, "the download cannot be read: %v", err)
	case len(m.Files) == 0:
		return refuse("NothingDownloaded", "Job %s succeeded, and left no file in %s/%s/%s", last.Job, a.HostPath, modelcache.StagingDir, d.copy)
	case d.limit > 0 && m.bytes() > d.limit:
		return refuse(downloadjob.ReasonTooLarge, "the model takes %s, and the limit is %s", bytesize.Size(m.bytes()), bytesize.Size(d.limit))
	case !d.accepts(last.Revision):
		return refuse(downloadjob.ReasonSourceChanged, "the source has moved from revision %s to %s", d.revision, last.Revision)
	}
	m.Job, m.Revision = last.Job, last.Revision
	a.disk.noteReuse(d, m)
	if earlier, _ := readManifest(a.disk.manifest(d.copy)); earlier != nil && earlier.Job == m.Job { // The agent crashed after writing this manifest, before the rename.
		m.Revision = cmp.Or(m.Revision, earlier.Revision)
	}
	if err := a.disk.publish(d.copy, m); err != nil {
		return a.fail(last, reasonDiskError, err.Error()), nil
	}
	a.Watch(a.disk.published(d.copy))
	a.RequestFullCheck() // The next pass starts on its checksums.
	return wholeCopy(m), nil
}
