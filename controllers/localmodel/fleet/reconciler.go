// Package fleet is the controller of the local model cache. Caches share the space of groups, the
// entries of nodes and the turns to download, so one pass decides for all of them from one
// snapshot. A burst of events then costs one write for each object that it changes.
package fleet

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

const (
	// maxRest bounds the pause after a pass, in which events gather.
	maxRest = time.Second
	// recheckInterval is how often a cause that no watch covers is looked at again.
	recheckInterval = 15 * time.Second
)

type reconciler struct {
	*loop.Loop
	live     client.Reader
	statuses *apply.Applier
	events   events.EventRecorder
	workers  int

	restUntil time.Time
	refusals  refusals
	// cleared has the cache of each serving volume that no pod mounts for writing.
	cleared map[string]types.UID
}

// A pass is one reconcile: the snapshot, what is decided from it, and the writes that follow.
type pass struct {
	*snapshot
	*writer
	live     client.Reader
	gatherer modelmount.Gatherer
	cleared  map[string]types.UID
	// writers has what listWriters has found in this pass, by namespace.
	writers map[string]map[string]string
	// recheck is set if something waits for time to pass.
	recheck bool
}

// Reconcile reads everything, decides, writes what differs, and then writes status.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	start := time.Now()
	if start.Before(r.restUntil) {
		return reconcile.Result{RequeueAfter: r.restUntil.Sub(start)}, nil
	}
	defer func() { r.restUntil = time.Now().Add(min(time.Since(start), maxRest)) }()

	s, err := r.read(ctx)
	if err != nil {
		return failure.Result(err)
	}
	references := r.References.Open(everything.NamespacedName)
	defer references.Close()
	p := &pass{
		snapshot: s, writer: r.newWriter(ctx), live: r.live, cleared: r.cleared, writers: map[string]map[string]string{},
		gatherer: modelmount.Gatherer{Cache: r.Client, Objects: references, Settings: s.cfg},
	}
	if err := p.nameClaims(ctx); err != nil {
		return reconcile.Result{}, err
	}
	p.reserve()
	p.place()
	p.pinRevisions()

	p.syncNodes()
	p.syncVolumes(ctx)
	p.syncJobs(ctx)
	p.wait()
	r.publish(p)
	r.finalize(p)
	if err := p.finish(ctx); err != nil || (!p.recheck && len(p.refused) == 0) {
		return failure.Result(err)
	}
	if p.newlyRefused { // Another pass puts that into status, and gives the turns to others.
		return reconcile.Result{RequeueAfter: maxRest}, nil
	}
	return reconcile.Result{RequeueAfter: recheckInterval}, nil
}
