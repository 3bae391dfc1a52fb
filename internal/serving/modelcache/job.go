package modelcache

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

// Reasons of a copy or a cache that another program treats specially.
const (
	// ReasonJobFailed means that a Job left no report, so its pod may know more.
	ReasonJobFailed = "JobFailed"
	// ReasonNoSpace means that the node's disk has no room for the model.
	ReasonNoSpace = "InsufficientDisk"
	// ReasonUnread marks a whole copy from KServe whose checksum the agent is still taking.
	ReasonUnread = "Unread"
	// ReasonOverLimit means that a group's storageLimit has no space for the model.
	ReasonOverLimit = "StorageLimitExceeded"
	// ReasonEvicted means that a cache has lost all its copies to others, and that no pod needs one.
	ReasonEvicted = "Evicted"
)

// IsUnread goes by more than the reason, which a tenant's Job could report too.
func IsUnread(c v1alpha1.LocalModelCopy) bool { return c.Adopted && c.Reason == ReasonUnread }

// ChecksumRate is how many bytes an agent reads in a second. It is low, so that checksums do not slow the models that are loading.
const ChecksumRate = 50 << 20

// JobEnd returns the condition with which a Job completed or failed, or nil.
func JobEnd(job *batchv1.Job) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

// StripJob is a cache transform that drops a Job's pod template.
func StripJob(obj any) (any, error) {
	if job, ok := obj.(*batchv1.Job); ok {
		job.ManagedFields, job.Spec = nil, batchv1.JobSpec{TTLSecondsAfterFinished: job.Spec.TTLSecondsAfterFinished}
	}
	return obj, nil
}
