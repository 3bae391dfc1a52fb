// Package agent keeps one node's disk in line with its LocalModelNode. It asks for downloads by
// naming a Job in that object's status, so it needs no right to start a pod or to read a Secret.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// Name is the program's, and the field manager of its writes.
const Name = "localmodel-agent"

const (
	// reportInterval is how often a running Job's report is read, and progressInterval how often its byte
	// count is written to status.
	reportInterval   = time.Second
	progressInterval = 3 * time.Second

	defaultCheckPeriod = time.Minute
	jobIndex           = "node"
)

// Config says which disk an agent looks after.
type Config struct {
	Node string
	// Root is where this process sees the folder that is at HostPath on the node.
	Root, HostPath string
	// Client reads from a cache that IndexJobs has prepared.
	Client client.Client
	Clock  clock.PassiveClock
	// Watch is called with each folder whose changes should call RequestFullCheck.
	Watch func(dir string)
}

// An Agent is the reconciler of one LocalModelNode.
type Agent struct {
	Config
	disk disk

	fullCheckDue atomic.Bool
	checkedAt    time.Time
	// written is the last status write, which the cache may not show yet.
	written   *v1alpha1.LocalModelNode
	writtenAt time.Time
	// expiries has, for each finished Job, the time at which Kubernetes will delete it.
	expiries map[string]time.Time
	// running is the checksum run in progress, if any. When it finishes, it moves to ended for one pass, which
	// handles its result.
	running, ended *checksumRun
	// hasUnread is true if the last pass left a copy from KServe without a checksum.
	hasUnread bool
}

// New returns an agent that has not yet looked at its disk.
func New(cfg Config) *Agent { return &Agent{Config: cfg, disk: disk(cfg.Root)} }

// IndexJobs lets an agent find the Jobs of its node.
func IndexJobs(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &batchv1.Job{}, jobIndex, func(job client.Object) []string {
		return []string{job.GetLabels()[modelcache.JobNodeLabel]}
	})
}

// RequestFullCheck makes the next pass check every copy on disk. It is safe for concurrent use.
func (a *Agent) RequestFullCheck() { a.fullCheckDue.Store(true) }

// Reconcile makes one pass over the disk, and writes status if that has changed.
func (a *Agent) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	node := &v1alpha1.LocalModelNode{}
	if err := a.Client.Get(ctx, client.ObjectKey{Name: a.Node}, node); err != nil {
		// A missing LocalModelNode deletes nothing, because the manager may just be being reinstalled. Only an
		// empty list of models empties the disk.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if a.written != nil && a.written.UID == node.UID {
		if order, _ := resourceversion.CompareResourceVersion(node.ResourceVersion, a.written.ResourceVersion); order < 0 {
			node = a.written
		}
	}
	var jobs batchv1.JobList
	if err := a.Client.List(ctx, &jobs, client.MatchingFields{jobIndex: modelcache.JobNode(a.Node)}, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}

	period := cmp.Or(time.Duration(max(node.Spec.CheckPeriodSeconds, 0))*time.Second, defaultCheckPeriod)
	fullCheck := a.fullCheckDue.Swap(false) || a.Clock.Since(a.checkedAt) >= period || a.running.isDone()
	if fullCheck {
		a.checkedAt = a.Clock.Now()
	}
	desired := desiredCopies(node.Spec.LocalModels)
	status := a.sync(ctx, desired, node.Status, jobs.Items, fullCheck)
	a.noteExpiries(jobs.Items)
	// Write status before deleting anything. A large folder takes long to delete, and no pod should be sent to
	// a damaged copy meanwhile.
	err := a.report(ctx, node, status)
	if err != nil {
		a.RequestFullCheck() // This pass's findings were not stored, so the next must make them again.
	}
	if err := a.sweep(status); err != nil {
		log.FromContext(ctx).Error(err, "Could not free the disk")
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: a.untilNextPass(status, period)}, nil
}

// sync takes the next step for each copy, and returns the new status. Without fullCheck it does not
// inspect the copies that were complete last time.
func (a *Agent) sync(ctx context.Context, desired []desiredCopy, last v1alpha1.LocalModelNodeStatus, jobs []batchv1.Job, fullCheck bool) v1alpha1.LocalModelNodeStatus {
	status := v1alpha1.LocalModelNodeStatus{
		HostPath: a.HostPath, ModelStatus: map[string]v1alpha1.ModelStatus{}, Copies: map[string]v1alpha1.LocalModelCopy{},
	}
	unusable := a.disk.create()
	if last.HostPath == "" { // Berth's agent always sets HostPath, so KServe wrote this status.
		if unusable != nil && len(last.ModelStatus) > 0 {
			log.FromContext(ctx).Error(unusable, "Cannot adopt KServe's copies")
			return last // Keep it: it is the only record of which folders are complete.
		}
		a.adopt(ctx, desired, last.ModelStatus)
	}
	if a.ended = nil; fullCheck {
		a.Watch(a.disk.path(modelcache.ModelsDir))
		if a.running.isDone() {
			a.running, a.ended = nil, a.running
		}
	}
	a.hasUnread = slices.ContainsFunc(desired, func(d desiredCopy) bool { return modelcache.IsUnread(last.Copies[string(d.copy)]) })
	freeSpace := a.disk.free()
	for _, d := range desired {
		if c := last.Copies[string(d.copy)]; c.Job != "" && c.RetryAt == nil {
			freeSpace -= max(d.limit-c.Bytes, 0)
		}
	}
	for _, d := range desired {
		before := last.Copies[string(d.copy)]
		c, err := before, unusable
		if trusted := !fullCheck && c.State == v1alpha1.ModelDownloaded && d.accepts(c.Revision); err == nil && !trusted {
			c, err = a.advance(ctx, d, before, jobs, &freeSpace)
		}
		if err != nil {
			c = v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloadError, Reason: reasonDiskError, Message: conditions.Clip(err.Error())}
		}
		if c.State != before.State || c.Reason != before.Reason {
			log.FromContext(ctx).Info("A copy changed", "cache", d.name, "copy", d.copy, "state", c.State, "reason", c.Reason, "message", c.Message)
		}
		status.Copies[string(d.copy)] = c
		for _, key := range d.keys {
			status.ModelStatus[key] = c.State
		}
	}
	return status
}

func (a *Agent) advance(ctx context.Context, d desiredCopy, last v1alpha1.LocalModelCopy, jobs []batchv1.Job, freeSpace *int64) (v1alpha1.LocalModelCopy, error) {
	whole, damage, err := a.inspect(ctx, d, last)
	switch {
	case err != nil:
		return last, err
	case whole != nil:
		a.Watch(a.disk.published(d.copy))
		return wholeCopy(whole), nil
	case damage != "":
		last = v1alpha1.LocalModelCopy{Reason: reasonRepairing, Message: conditions.Clip("the copy is made again because " + damage)}
	}
	var job *batchv1.Job
	if i := slices.IndexFunc(jobs, func(j batchv1.Job) bool { return j.Name == last.Job && j.DeletionTimestamp == nil }); i >= 0 {
		job = &jobs[i]
	}
	return a.download(d, last, job, freeSpace)
}

// sweep deletes what status does not list, unless KServe's folders are not adopted yet.
func (a *Agent) sweep(status v1alpha1.LocalModelNodeStatus) error {
	if status.HostPath == "" {
		return nil
	}
	wanted := func(c modelcache.Copy) bool { return status.Copies[string(c)].State != "" }
	// The links come first, since deleting can take long.
	return errors.Join(a.disk.pruneLinks(wanted), a.disk.linkAdopted(status.Copies), a.disk.sweep(wanted))
}

func (a *Agent) noteExpiries(jobs []batchv1.Job) {
	a.expiries = map[string]time.Time{}
	for i := range jobs {
		if end, ttl := modelcache.JobEnd(&jobs[i]), jobs[i].Spec.TTLSecondsAfterFinished; end != nil && ttl != nil {
			a.expiries[jobs[i].Name] = end.LastTransitionTime.Add(time.Duration(*ttl) * time.Second)
		}
	}
}

// report replaces the status without a precondition: the agent is its only writer.
func (a *Agent) report(ctx context.Context, node *v1alpha1.LocalModelNode, status v1alpha1.LocalModelNodeStatus) error {
	if equality.Semantic.DeepEqual(node.Status, status) {
		return nil
	}
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	stored := &v1alpha1.LocalModelNode{ObjectMeta: metav1.ObjectMeta{Name: a.Node}}
	patch := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/status","value":%s}]`, value))
	if err := a.Client.Status().Patch(ctx, stored, patch, client.FieldOwner(Name)); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	if stored.Status.HostPath != status.HostPath {
		return fmt.Errorf("the API server dropped part of the status; apply the CRDs of the %s chart", Name)
	}
	a.written, a.writtenAt = stored, a.Clock.Now()
	return nil
}

func (a *Agent) untilNextPass(status v1alpha1.LocalModelNodeStatus, period time.Duration) time.Duration {
	wait := period - a.Clock.Since(a.checkedAt)
	if a.running != nil || a.fullCheckDue.Load() {
		wait = min(wait, reportInterval)
	}
	for _, c := range status.Copies {
		if c.State == v1alpha1.ModelDownloading {
			wait = min(wait, reportInterval)
		} else if c.RetryAt != nil {
			wait = min(wait, c.RetryAt.Sub(a.Clock.Now()))
		}
	}
	return max(wait, 10*time.Millisecond)
}
