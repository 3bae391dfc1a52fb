package engine_test

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/testing/property"
)

// intent is what the owner has asked for so far, which a restore takes back to the time of its backup.
type intent struct {
	// promoted are the versions that were to get all requests at some time.
	promoted sets.Set[int]
	// failed is true from the failure of the spec's version until the owner changes it or its percentage.
	failed bool
	// undecided is true from a pass that finds the spec's version to be a canary until the owner promotes it.
	undecided bool
	// isNew is as in noteNewStart.
	isNew bool
}

func (i intent) clone() intent {
	i.promoted = i.promoted.Clone()
	return i
}

// A scenario is a simulation with random events, and the checks of Berth's promises.
type scenario struct {
	*simulation
	intent
	saved       *backup
	savedIntent intent
	// seen is true once a whole pass has followed the owner's last change.
	seen bool
}

var (
	percents   = rapid.SampledFrom([]int64{100, 0, 10, 50})
	behaviours = rapid.SampledFrom([]behaviour{serves, serves, crashes, hangs})
)

func TestPromisesHoldWhateverHappens(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		h := &scenario{simulation: newSimulation(t), intent: intent{promoted: sets.New(1)}, seen: true}
		h.beforeApply = h.checkApply
		t.Repeat(map[string]func(*rapid.T){
			"edit":            h.editSpec,
			"set percentage":  h.setPercent,
			"stop or resume":  func(*rapid.T) { h.stopped = !h.stopped; h.wholePass() },
			"new defaults":    func(*rapid.T) { h.defaults++ },
			"new stamp":       func(*rapid.T) { h.stamp++ },
			"toggle runtime":  func(*rapid.T) { h.noRuntime = !h.noRuntime },
			"pass":            func(*rapid.T) { h.wholePass() },
			"manager crashes": func(t *rapid.T) { h.noteNewStart(); h.passUntil(rapid.IntRange(0, 6).Draw(t, "steps")) },
			"pods run":        func(*rapid.T) { h.runPods() },
			"deadline passes": func(*rapid.T) { h.now = h.now.Add(deadline) },
			"settle":          h.checkSettled,
			"delete":          h.deleteObject,
			"back up":         h.save,
			"restore":         h.restore,
			"":                h.checkTraffic,
		})
		h.checkSettled(t)
	})
}

func (h *scenario) editSpec(t *rapid.T) {
	h.edit(behaviours.Draw(t, "behaviour"), new(percents.Draw(t, "percent")))
	h.changed()
}

func (h *scenario) setPercent(t *rapid.T) {
	before := h.asked()
	if h.percent = new(percents.Draw(t, "percent")); h.asked() != before {
		h.changed()
	}
}

func (h *scenario) changed() {
	if h.failed, h.seen = false, false; h.asked() == 100 {
		h.promoted.Insert(h.version)
		h.undecided = false
	}
}

func (h *scenario) wholePass() {
	h.checkPure()
	h.noteNewStart()
	if h.pass(); h.err != nil {
		return
	}
	h.seen = h.seen || (!h.stopped && !h.noRuntime)
	if !h.stopped {
		h.undecided = h.result.Status.Canary != nil
	}
	if c := h.result.Status.Canary; c != nil && h.seen && versionOf(h.result.Status.Revision.Main().ObjectMeta) != h.version {
		h.failed = h.failed || c.State.Reason == v1beta1.ReasonCanaryFailed || c.State.Reason == v1beta1.ReasonCanaryDeadline
	}
}

// noteNewStart allows for a workload that had one revision, and has lost its record and every sign
// that it served. It is then a new workload, and runs its spec until some pod has served.
func (h *scenario) noteNewStart() {
	o := h.observe()
	isGone := o.Slots[0].Workload == nil && o.Slots[1].Workload == nil
	hasOwn := slices.ContainsFunc(o.History, func(s engine.Stored) bool { return s.Record.OwnerUID == h.uid })
	lost := !hasOwn && !h.undecided && (isGone || (len(o.History) == 0 && !h.hasServed))
	if h.isNew = lost || (h.isNew && !h.hasServed); h.isNew {
		h.promoted.Insert(h.version)
	}
}

// needsSeen skips an event that could erase all trace of a workload before any manager has heard of an edit.
func (h *scenario) needsSeen(t *rapid.T) {
	if !h.seen {
		t.Skip("no manager has seen the spec")
	}
}

func (h *scenario) deleteObject(t *rapid.T) {
	if h.needsSeen(t); len(h.objects) == 0 {
		t.Skip("there is nothing to delete")
	}
	delete(h.objects, rapid.SampledFrom(h.keys()).Draw(t, "object"))
}

func (h *scenario) save(t *rapid.T) {
	h.needsSeen(t)
	h.saved, h.savedIntent = new(h.backUp()), h.clone()
}

// restore brings the objects back in any order, while the manager runs.
func (h *scenario) restore(t *rapid.T) {
	if h.saved == nil {
		t.Skip("there is no backup")
	}
	h.restoreResource(*h.saved)
	h.intent, h.seen = h.savedIntent.clone(), true
	for _, obj := range rapid.Permutation(h.saved.objects).Draw(t, "order") {
		if rapid.Bool().Draw(t, "pass first") {
			h.wholePass()
			h.runPods()
			h.checkTraffic(t)
		}
		h.restoreObject(obj)
	}
}

// checkApply has two promises. A model restarts only when its owner changes it, and a failed revision is not tried again.
func (h *scenario) checkApply(next, live *appsv1.Deployment) {
	version := versionOf(next.Spec.Template.ObjectMeta)
	require.False(h.t, h.failed && version == h.version, "version %d runs again after it has failed", version)
	if live != nil && versionOf(live.Spec.Template.ObjectMeta) == version && live.Status.AvailableReplicas > 0 {
		require.True(h.t, equality.Semantic.DeepEqual(live.Spec.Template, next.Spec.Template), "version %d restarts", version)
	}
}

// checkTraffic is the promise that no revision gets all requests unless its owner has asked for that.
func (h *scenario) checkTraffic(t *rapid.T) {
	service := h.service()
	if service == nil || service.Spec.Selector["app"] == "" {
		return
	}
	if d := h.deployment(slices.Index(slotNames, service.Spec.Selector["app"])); d != nil {
		require.Contains(t, h.promoted, versionOf(d.Spec.Template.ObjectMeta), "a version that was never promoted gets all requests")
	}
}

func (h *scenario) checkPure() {
	observed := h.observe()
	first, _ := engine.Plan(h.spec(), observed, h.now)
	second, _ := engine.Plan(h.spec(), observed, h.now)
	require.Equal(h.t, h.observe(), observed, "Plan has changed its argument")
	require.Equal(h.t, first.Steps, second.Steps)
}

// checkSettled has the promises about where things come to rest.
func (h *scenario) checkSettled(t *rapid.T) {
	for range 6 {
		h.wholePass()
		h.checkTraffic(t)
		h.runPods()
		h.now = h.now.Add(6 * time.Second)
	}
	if h.wholePass(); h.err != nil || h.stopped {
		return
	}
	for _, step := range h.result.Steps {
		require.NotContains(t, []engine.Action{engine.Create, engine.Delete}, step.Action, "a settled workload still writes its history")
	}
	status := h.result.Status
	stable := status.Revision.Main().ObjectMeta
	switch behaviour(stable.Labels["behaviour"]) {
	case serves:
		require.True(t, status.State.IsTrue(), status.State)
		require.Equal(t, 2, h.answering()[versionOf(stable)])
	case crashes:
		require.Contains(t, status.State.Message, crashWords, "status does not name the cause")
	case hangs:
		require.False(t, status.State.IsSettled(), status.State)
	}
	if h.asked() == 0 || h.failed {
		require.Nil(t, h.deployment(1-status.Slot), "a revision that was rolled back still runs")
	}
	if h.asked() == 100 && h.behaviour == serves && !h.noRuntime && status.Canary == nil {
		require.Equal(t, map[int]int{h.version: 2}, h.answering(), "the spec is ignored")
	}
	if versionOf(stable) != h.version && !h.noRuntime {
		require.NotNil(t, status.Canary, "status does not say that the spec's version is not the stable one")
	}
}
