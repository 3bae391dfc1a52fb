// Package fleet is the controller of the local model cache. Caches compete for the space of node groups
// and for download slots, and share each node's LocalModelNode. So one pass decides for all caches from
// one snapshot, and a burst of events costs one write for each object that it changes.
package fleet

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

const (
	// maxPause bounds the pause after a pass. The pause lets the next pass handle many events at once.
	maxPause = time.Second
	// recheckInterval is how often to look again at a problem whose fix no watch would report.
	recheckInterval = 15 * time.Second
)

type reconciler struct {
	*loop.Loop
	// name is the field manager of its writes.
	name     string
	live     client.Reader
	statuses *apply.Applier
	events   events.EventRecorder
	workers  int

	pauseUntil time.Time
	refusals   refusals
	memory     *memory
}

// memory is what a pass leaves for the next. A restart loses it, which only makes some waits begin again.
type memory struct {
	// noWriters maps each serving volume that has passed checkWriters to the UID of its cache.
	noWriters map[string]types.UID
	evictions evictions
	// stoppedJobs are by the Job's name.
	stoppedJobs map[string]stoppedJob
	// leftoverSince has the time at which leftovers first found each Job or pod.
	leftoverSince map[types.UID]time.Time
	// heldSince has the time at which a download first waited for the checksum of each copy from KServe.
	heldSince map[modelcache.Copy]time.Time
	meter     meter
}

// A pass is one reconcile: the snapshot, what is decided from it, and the writes that follow.
type pass struct {
	*snapshot
	*writer
	*memory
	live     client.Reader
	gatherer modelmount.Gatherer
	// shared writes the CA bundle that Jobs mount, which has no owner.
	shared apply.Writer
	// writers has what listWriters has found in this pass, by namespace.
	writers map[string]map[string]string
	// recheck is how soon another pass is due because something waits for time to pass, or 0.
	recheck time.Duration
}

func (p *pass) recheckAfter(wait time.Duration) { p.recheck = min(cmp.Or(p.recheck, wait), wait) }

// Reconcile reads everything, decides, writes what differs, and then writes status.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	start := time.Now()
	if start.Before(r.pauseUntil) {
		return reconcile.Result{RequeueAfter: r.pauseUntil.Sub(start)}, nil
	}
	defer func() { r.pauseUntil = time.Now().Add(min(time.Since(start), maxPause)) }()

	s, err := r.read(ctx)
	if err != nil {
		return failure.Result(err)
	}
	references := r.References.Open(everything.NamespacedName)
	defer references.Close()
	p := &pass{
		snapshot: s, writer: r.newWriter(ctx), live: r.live, memory: r.memory, writers: map[string]map[string]string{},
		gatherer: modelmount.Gatherer{Cache: r.Client, Objects: references, Settings: s.cfg}, shared: r.statuses.Begin(nil),
	}
	if err := p.nameClaims(ctx); err != nil {
		return reconcile.Result{}, err
	}
	p.decide(ctx)
	r.publish(p)
	r.finalize(p)
	if err := p.finish(ctx); err != nil {
		return failure.Result(err)
	}
	if p.newlyRefused { // Run again soon, to put the refusal into status and give its download slot to others.
		p.recheckAfter(maxPause)
	} else if len(p.refused) > 0 {
		p.recheckAfter(recheckInterval)
	}
	return reconcile.Result{RequeueAfter: p.recheck}, nil
}

// decide writes all that differs but status.
func (p *pass) decide(ctx context.Context) {
	p.evictions.beginPass(p.now)
	p.place()
	p.reserve(ctx)
	p.pinRevisions()

	p.syncNodes()
	p.syncVolumes(ctx)
	p.syncJobs(ctx)
	for _, n := range p.nodes {
		p.syncLabels(n)
	}
	p.meter.observe(p.snapshot)
	for _, c := range p.caches {
		c.advance()
	}
	p.wait()
}
