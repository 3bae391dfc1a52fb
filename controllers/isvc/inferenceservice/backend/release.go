package backend

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// recordAnnotation holds a canaryRecord on the component's Service, so that the record and the
// selector change in one write.
const recordAnnotation = "berth.serving.kserve.io/canary"

// A canaryRecord is what one pass must tell the next. It is empty unless a canary is under way.
type canaryRecord struct {
	// Alternate is whether the stable revision has the component's other name.
	Alternate bool `json:"alternate,omitempty"`
	// Revision and Asked are the canary and its percentage. A change of either is a new attempt.
	Revision string `json:"revision,omitempty"`
	Asked    int64  `json:"asked,omitempty"`
	// Share is what the canary keeps while it grows to take everything.
	Share int64 `json:"share,omitempty"`
	// WaitingSince starts the deadline.
	WaitingSince metav1.Time `json:"waitingSince,omitzero"`
	// Reason and Message say why the attempt failed.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Origin is that of the revision that failed. A new default changes a revision and not its origin.
	Origin string `json:"origin,omitempty"`
	// DrainUntil is when the other Deployment, which has lost its traffic, is deleted.
	DrainUntil metav1.Time `json:"drainUntil,omitzero"`
}

// A release is one pass over the question of which revision of a component is the stable one, and
// what runs beside it.
type release struct {
	c   *render.Component
	all pods
	// service is the component's stored one, or empty.
	service     corev1.Service
	was, record canaryRecord

	// kept is set while the stable revision is older than the spec.
	kept *render.Revision
	// state is that of the newer one.
	state conditions.State
	// canary is set while the newer one runs.
	canary *canary
	// promoted names the revision that became the stable one in this pass.
	promoted string
	// recheck is when a deadline or a drain ends.
	recheck time.Time
}

type canary struct {
	// service selects its pods.
	service *corev1.Service
	ready   int32
	// share is the percentage that it should get now.
	share int64
}

// openRelease finds out which name the stable revision has, and gives it to c.
func openRelease(ctx context.Context, s Scope, c *render.Component, all pods) (*release, error) {
	r := &release{c: c, all: all}
	found, err := s.Pass.Existing(ctx, c.Meta.Name, &r.service)
	if !found {
		r.service = corev1.Service{}
	}
	r.service.Spec.Ports = activation.PodPorts(&r.service)
	if err != nil || c.IsStandalone() {
		return r, err
	}
	if json.Unmarshal([]byte(r.service.Annotations[recordAnnotation]), &r.was) == nil {
		c.Alternate = r.was.Alternate
	} else if c.Alternate = true; r.service.Spec.Selector[render.AppLabel] != c.App() {
		c.Alternate = false
	}
	return r, nil
}

// advance takes the next step of a canary, if there is one. After a promotion, c has its other name.
func (r *release) advance(ctx context.Context, s Scope) error {
	c := r.c
	if c.IsStandalone() {
		return nil
	}
	stable, err := deploymentKind{}.existing(ctx, s, c.WorkloadName())
	if err != nil {
		return err
	}
	other, err := deploymentKind{}.existing(ctx, s, c.Twin().WorkloadName())
	if err != nil {
		return err
	}
	if other != nil && !c.UsesRollout() && (stable == nil || (r.service.UID == "" && isOlder(other, stable))) {
		// Someone has deleted the stable Deployment, or the Service with the record. The oldest that is left serves.
		c.Alternate, stable, other, r.was = !c.Alternate, other, stable, canaryRecord{}
	}
	if r.kept, err = r.stableToKeep(stable); err != nil {
		return err
	}
	if r.kept != nil {
		if other, err = r.attempt(ctx, s, stable, other); err != nil {
			return err
		}
	}
	if other != nil && r.canary == nil {
		r.drain(s)
	}
	if r.record != (canaryRecord{}) {
		r.record.Alternate = c.Alternate
	}
	return nil
}

func isOlder(a, b *workload.Replicated) bool {
	return a.Object.GetCreationTimestamp().Time.Before(b.Object.GetCreationTimestamp().Time)
}

// runsTwo lasts through the drain, so that the activator hears which pods remain before it leaves the path.
func (r *release) runsTwo() bool {
	return r.canary != nil || time.Now().Before(r.record.DrainUntil.Time)
}

func (r *release) asked() int64 { return min(max(ptr.Deref(r.c.CanaryTrafficPercent, 100), 0), 100) }

// stableToKeep returns the running revision if the spec is newer, and must not simply replace it.
func (r *release) stableToKeep(stable *workload.Replicated) (*render.Revision, error) {
	c := r.c
	if stable == nil || c.CanaryObstacle() != "" {
		return nil, nil
	}
	hasServed := stable.Serves() || c.Plan.Service.Status.Components[c.Type].URL != ""
	if r.was.Revision == "" && (r.asked() == 100 || !hasServed) {
		return nil, nil
	}
	running := r.all.with(render.AppLabel, c.App()).running(stable.Object)
	newest, err := c.StandardRevision(running)
	if kept, found := revision.Current(running); err == nil && found && !newest.Runs(running) {
		return &kept, nil
	}
	return nil, err
}

// attempt runs the newer revision if it should run, and returns the Deployment that is not the stable one.
func (r *release) attempt(ctx context.Context, s Scope, stable, other *workload.Replicated) (*workload.Replicated, error) {
	twin := r.c.Twin()
	own := r.all.with(render.AppLabel, twin.App())
	var running *render.Running
	draining := other != nil && !r.was.DrainUntil.IsZero()
	if other != nil && !draining {
		running = own.running(other.Object)
	}
	newest, err := twin.StandardRevision(running)
	if err != nil {
		return nil, err
	}
	r.record = canaryRecord{Revision: twin.RevisionName(newest), Asked: r.asked()}
	if (r.record.Revision == r.was.Revision || newest.Origin() == r.was.Origin) && r.record.Asked == r.was.Asked {
		r.record, r.record.DrainUntil = r.was, metav1.Time{}
	} else if r.record.Revision == r.was.Revision {
		r.record.Share = r.was.Share
	}
	switch {
	case r.record.Reason != "":
		r.state = conditions.False(r.record.Reason, r.record.Message)
	case r.record.Asked == 0:
		r.state = conditions.False(v1beta1.ReasonRolledBack, "revision "+r.record.Revision+" does not run, since canaryTrafficPercent is 0")
	case draining || (other == nil && slices.ContainsFunc(own.items, func(p corev1.Pod) bool { return p.DeletionTimestamp == nil })):
		r.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+r.record.Revision+" waits for the pods of an earlier one to go")
	default:
		return r.run(ctx, s, newest, stable, own.with(modelpod.TemplateLabel, newest.ID()).summary())
	}
	return other, nil
}

// run applies the canary, and then promotes it, fails it or gives it its share.
func (r *release) run(ctx context.Context, s Scope, newest render.Revision, stable *workload.Replicated, pods podhealth.Summary) (*workload.Replicated, error) {
	twin, record := r.c.Twin(), &r.record
	if err := applyCollector(ctx, s, twin); err != nil {
		return nil, err
	}
	stored, err := deploymentKind{}.apply(ctx, s, twin, newest, new(twin.CanaryReplicas(stable.Wanted, record.Asked)))
	if err != nil {
		return nil, err
	}
	ready, promoting := pods.Ready > 0 && stored.Serves(), record.Asked == 100
	if ready && promoting && stored.IsRolledOut() {
		r.c.Alternate, r.promoted = twin.Alternate, record.Revision
		r.kept, r.record, r.was.DrainUntil = nil, canaryRecord{}, metav1.Time{}
		return stable, nil
	}

	cause := stored.State(pods, "").Message
	if ready && !promoting {
		record.Share, record.WaitingSince = record.Asked, metav1.Time{}
	} else if record.WaitingSince.IsZero() {
		record.WaitingSince = metav1.Now().Rfc3339Copy()
	}
	if !record.WaitingSince.IsZero() {
		r.recheck = record.WaitingSince.Add(twin.CanaryDeadline())
	}
	switch {
	case pods.Fault != nil && pods.Fault.Exit != nil:
		r.fail(newest, v1beta1.ReasonCanaryFailed, "failed: "+pods.Fault.Message)
		return stored, nil
	case !r.recheck.IsZero() && !time.Now().Before(r.recheck):
		r.fail(newest, v1beta1.ReasonCanaryDeadline, fmt.Sprintf("was not ready within %s: %s", twin.CanaryDeadline(), cause))
		return stored, nil
	case !ready:
		r.state = conditions.Pending(v1beta1.ReasonCanaryStarting, "revision "+record.Revision+" gets no traffic until it is ready: "+cause)
	case promoting:
		r.state = conditions.Progressing(v1beta1.ReasonPromoting, fmt.Sprintf("revision %s gets all traffic once it has %d ready pods: %s", record.Revision, stored.Wanted, cause))
	default:
		r.state = conditions.True(v1beta1.ReasonSplitting, "")
	}
	r.canary = &canary{service: r.canaryService(&newest.Template)}
	if ready {
		r.canary.ready, r.canary.share = pods.Ready, record.Share
	}
	return stored, nil
}

func (r *release) fail(failed render.Revision, reason, what string) {
	message := conditions.Clip(fmt.Sprintf("revision %s %s; it gets no traffic until the spec or canaryTrafficPercent changes", r.record.Revision, strings.TrimSuffix(what, ".")))
	r.record = canaryRecord{Revision: r.record.Revision, Asked: r.record.Asked, Reason: reason, Message: message, Origin: failed.Origin()}
	r.state, r.recheck = conditions.False(reason, message), time.Time{}
}

// drain keeps the other Deployment until every proxy has heard that it has lost its traffic.
func (r *release) drain(s Scope) {
	r.record.DrainUntil = cmp.Or(r.was.DrainUntil, metav1.NewTime(time.Now().Add(drain.DefaultQuiet)).Rfc3339Copy())
	if time.Now().Before(r.record.DrainUntil.Time) {
		r.recheck = r.record.DrainUntil.Time
		s.Pass.Keep(&appsv1.Deployment{})
		s.Pass.Keep(&corev1.Service{})
	}
}

// note puts the record on the component's Service.
func (r *release) note(service *corev1.Service) error {
	if r.record == (canaryRecord{}) {
		return nil
	}
	text, err := json.Marshal(r.record)
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, recordAnnotation, string(text))
	return err
}

// announce raises an Event for the step that this pass has recorded, if any.
func (r *release) announce(s Scope) {
	event := func(kind, reason, note string) {
		s.Events.Eventf(r.c.Plan.Service, nil, kind, reason, "Release", "%s", conditions.Note(string(r.c.Type)+": "+note))
	}
	newAttempt := r.record.Revision != r.was.Revision || r.record.Asked != r.was.Asked
	switch {
	case r.promoted != "":
		event(corev1.EventTypeNormal, "CanaryPromoted", "revision "+r.promoted+" gets all traffic")
	case r.record.Reason != "" && (newAttempt || r.was.Reason == ""):
		event(corev1.EventTypeWarning, r.record.Reason, r.record.Message)
	case r.state.Reason == v1beta1.ReasonRolledBack && newAttempt:
		event(corev1.EventTypeNormal, "CanaryRolledBack", r.state.Message)
	}
}
