// Package agent keeps one node's disk in line with its LocalModelNode. It asks for downloads by
// naming a Job in that object's status, so it needs no right to start a pod or to read a Secret.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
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
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// Name is the program's, and the field manager of its writes.
const Name = "localmodel-agent"

const (
	// A running Job's report is read at the first interval, and its bytes reach status at the second.
	reportInterval   = time.Second
	progressInterval = 10 * time.Second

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
	// Watch is called with each folder whose changes should call Disturb.
	Watch func(dir string)
}

// An Agent is the reconciler of one LocalModelNode.
type Agent struct {
	Config
	disk disk

	disturbed atomic.Bool
	checkedAt time.Time
	// written is the last status write, which the cache may not show yet.
	written   *v1alpha1.LocalModelNode
	writtenAt time.Time
	// expiries say when the Jobs that have ended go by themselves.
	expiries map[string]time.Time
	// running is the checksums being taken, if any. Ended is that run in the one pass that takes it in.
	running, ended *checksumRun
}

// New returns an agent that has not yet looked at its disk.
func New(cfg Config) *Agent { return &Agent{Config: cfg, disk: disk(cfg.Root)} }

// IndexJobs lets an agent find the Jobs of its node.
func IndexJobs(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &batchv1.Job{}, jobIndex, func(job client.Object) []string {
		return []string{job.GetLabels()[modelcache.JobNodeLabel]}
	})
}

// Disturb has the next pass check every copy. It is safe for concurrent use.
func (a *Agent) Disturb() { a.disturbed.Store(true) }

// Reconcile makes one pass over the disk, and writes status if that has changed.
func (a *Agent) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	node := &v1alpha1.LocalModelNode{}
	if err := a.Client.Get(ctx, client.ObjectKey{Name: a.Node}, node); err != nil {
		// Only a list of models empties the disk. Without one, the manager may just be reinstalling.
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
	thorough := a.disturbed.Swap(false) || a.Clock.Since(a.checkedAt) >= period || a.running.isDone()
	if thorough {
		a.checkedAt = a.Clock.Now()
	}
	wants := wanted(node.Spec.LocalModels)
	status := a.sync(ctx, wants, node.Status, jobs.Items, thorough)
	a.noteExpiries(jobs.Items)
	// Status comes first, so that pods are kept from a damaged copy while a large folder is deleted.
	err := a.report(ctx, node, status)
	if err != nil {
		a.Disturb() // What this pass found is lost.
	}
	if err := a.sweep(status); err != nil {
		log.FromContext(ctx).Error(err, "Could not free the disk")
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: a.untilNextPass(status, period)}, nil
}

// A want is a copy that one or more entries ask for.
type want struct {
	copy                modelcache.Copy
	name, uri, revision string
	limit               int64
	// keys are the entries' in modelStatus.
	keys []string
	// terms is a short digest of the entries, by which an edit is noticed.
	terms string
}

// accepts takes a copy of unknown revision as it is.
func (w want) accepts(revision string) bool {
	return w.revision == "" || revision == "" || revision == w.revision
}

func wanted(entries []v1alpha1.LocalModelInfo) (wants []want) {
	for _, e := range entries {
		c := modelcache.CopyOf(e.Namespace, e.SourceModelURI)
		i := slices.IndexFunc(wants, func(w want) bool { return w.copy == c })
		if i < 0 {
			i, wants = len(wants), append(wants, want{
				copy: c, name: e.ModelName, uri: e.SourceModelURI, revision: e.Revision,
				limit: modelcache.SizeLimit(entries, e.Namespace, e.SourceModelURI),
			})
		}
		w := &wants[i]
		sum, _ := digest.JSON([]any{w.terms, e.ModelSize, e.LocalModelCredentials}) // these always marshal
		w.keys, w.terms = append(w.keys, modelcache.StatusKey(e.Namespace, e.ModelName)), sum[:4]
	}
	return wants
}

// sync moves each copy one step on. Unless it is thorough, it trusts those that were whole.
func (a *Agent) sync(ctx context.Context, wants []want, last v1alpha1.LocalModelNodeStatus, jobs []batchv1.Job, thorough bool) v1alpha1.LocalModelNodeStatus {
	status := v1alpha1.LocalModelNodeStatus{
		HostPath: a.HostPath, ModelStatus: map[string]v1alpha1.ModelStatus{}, Copies: map[string]v1alpha1.LocalModelCopy{},
	}
	unusable := a.disk.create()
	if last.HostPath == "" { // so the status is KServe's
		if unusable != nil && len(last.ModelStatus) > 0 {
			log.FromContext(ctx).Error(unusable, "Cannot adopt KServe's copies")
			return last // It is the only record of which are whole.
		}
		a.adopt(ctx, wants, last.ModelStatus)
	}
	if a.ended = nil; thorough {
		a.Watch(a.disk.path(modelcache.ModelsDir))
		if a.running.isDone() {
			a.running, a.ended = nil, a.running
		}
	}
	room := a.disk.free()
	for _, w := range wants {
		if c := last.Copies[string(w.copy)]; c.Job != "" && c.RetryAt == nil {
			room -= max(w.limit-c.Bytes, 0)
		}
	}
	for _, w := range wants {
		before := last.Copies[string(w.copy)]
		c, err := before, unusable
		if trusted := !thorough && c.State == v1alpha1.ModelDownloaded && w.accepts(c.Revision); err == nil && !trusted {
			c, err = a.advance(ctx, w, before, jobs, &room)
		}
		if err != nil {
			c = v1alpha1.LocalModelCopy{State: v1alpha1.ModelDownloadError, Reason: reasonDiskError, Message: conditions.Clip(err.Error())}
		}
		if c.State != before.State || c.Reason != before.Reason {
			log.FromContext(ctx).Info("A copy changed", "caches", w.keys, "state", c.State, "reason", c.Reason, "message", c.Message)
		}
		status.Copies[string(w.copy)] = c
		for _, key := range w.keys {
			status.ModelStatus[key] = c.State
		}
	}
	return status
}

func (a *Agent) advance(ctx context.Context, w want, last v1alpha1.LocalModelCopy, jobs []batchv1.Job, room *int64) (v1alpha1.LocalModelCopy, error) {
	whole, damage, err := a.inspect(ctx, w, last)
	switch {
	case err != nil:
		return last, err
	case whole != nil:
		a.Watch(a.disk.published(w.copy))
		return wholeCopy(whole), nil
	case damage != "":
		last = v1alpha1.LocalModelCopy{Reason: reasonRepairing, Message: conditions.Clip("the copy is made again because " + damage)}
	}
	var job *batchv1.Job
	if i := slices.IndexFunc(jobs, func(j batchv1.Job) bool { return j.Name == last.Job && j.DeletionTimestamp == nil }); i >= 0 {
		job = &jobs[i]
	}
	return a.download(w, last, job, room)
}

// sweep deletes what status does not list, unless KServe's folders are not adopted yet.
func (a *Agent) sweep(status v1alpha1.LocalModelNodeStatus) error {
	if status.HostPath == "" {
		return nil
	}
	return a.disk.sweep(func(c modelcache.Copy) bool { return status.Copies[string(c)].State != "" })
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
	if a.running != nil || a.disturbed.Load() {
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
