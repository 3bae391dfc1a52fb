// Package conditions builds the conditions of one reconcile from scratch, so none can go stale,
// and derives Ready and the two conditions that kstatus reads.
package conditions

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// Limits in bytes, for text that comes from pods and other controllers.
const (
	maxMessage = 2048
	maxNote    = 1024 // the API server refuses a longer Event
)

// A State is the value of a condition, and what it means for the resource as a whole.
type State struct {
	Status          metav1.ConditionStatus
	Reason, Message string
	// Progressing is set on a True state that is not final, such as a rolling update.
	Progressing bool
	// Stalled is set on a False state that will not clear unless someone acts.
	Stalled bool
}

// Stopped is the state of everything that the stop annotation keeps away.
var Stopped = False("Stopped", "the annotation "+serving.StopAnnotation+" is true; remove it to resume")

// True returns a state that is as it should be.
func True(reason, message string) State {
	return State{Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

// Pending returns a state that is on its way, with nothing wrong.
func Pending(reason, message string) State {
	return State{Status: metav1.ConditionUnknown, Reason: reason, Message: message}
}

// False returns a state in which something is wrong.
func False(reason, message string) State {
	return State{Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// FromError returns the False state that describes err.
func FromError(err error) State {
	reason, stalled := failure.Describe(err)
	return State{Status: metav1.ConditionFalse, Reason: reason, Message: err.Error(), Stalled: stalled}
}

// FromCondition returns the state of another controller's condition, or absent if c is nil.
func FromCondition(c *serving.Condition, absent State) State {
	if c == nil {
		return absent
	}
	return State{Status: c.Status, Reason: c.Reason, Message: c.Message}
}

// Progressing returns a state that is True and not final.
func Progressing(reason, message string) State {
	return State{Status: metav1.ConditionTrue, Reason: reason, Message: message, Progressing: true}
}

// IsSettled reports whether the state is True and final.
func (s State) IsSettled() bool { return s.IsTrue() && !s.Progressing }

// IsTrue reports whether the state is True.
func (s State) IsTrue() bool { return s.Status == metav1.ConditionTrue }

// IsWorseThan reports whether a reader needs to know of s before other.
func (s State) IsWorseThan(other State) bool { return s.rank() > other.rank() }

// rank orders states by how urgently a reader needs to know of them.
func (s State) rank() int {
	switch {
	case s.Status == metav1.ConditionFalse:
		return 3
	case s.Status == metav1.ConditionUnknown:
		return 2
	case s.Progressing:
		return 1
	}
	return 0
}

// A Set collects the conditions of one reconcile. The zero value is empty.
type Set struct {
	list  []serving.Condition
	worst State
	// stalled is a state that needs someone to act, although Ready does not depend on it.
	stalled State
}

// Require adds a condition that Ready depends on. Of equally bad ones, Ready repeats the first,
// so add causes before their effects.
func (s *Set) Require(t serving.ConditionType, severity string, state State) {
	s.add(t, severity, state)
	if state.IsWorseThan(s.worst) {
		s.worst = state
	}
}

// Inform adds a condition that has no bearing on Ready.
func (s *Set) Inform(t serving.ConditionType, state State) {
	s.add(t, serving.SeverityInfo, state)
}

// Stall makes Stalled True for a state that is, whatever Ready says. GitOps tools then see that the spec is not served.
func (s *Set) Stall(state State) {
	if state.Stalled {
		s.stalled = state
	}
}

func (s *Set) add(t serving.ConditionType, severity string, state State) {
	s.list = append(s.list, serving.Condition{
		Type: t, Status: state.Status, Severity: severity, Reason: state.Reason, Message: Clip(state.Message),
	})
}

// Commit replaces the conditions in status with the set and its summary. A condition whose
// status is unchanged keeps its transition time.
func (s *Set) Commit(status *serving.Status, generation int64, now metav1.Time) {
	all := Set{list: slices.Clone(s.list), stalled: s.stalled}
	all.summarize(s.worst, (&serving.Status{Conditions: s.list}).IsTrue(serving.Stopped))
	for i := range all.list {
		c := &all.list[i]
		c.ObservedGeneration, c.LastTransitionTime = generation, now.Rfc3339Copy()
		if before := status.Condition(c.Type); before != nil && before.Status == c.Status {
			c.LastTransitionTime = before.LastTransitionTime
		}
	}
	slices.SortFunc(all.list, func(a, b serving.Condition) int { return cmp.Compare(a.Type, b.Type) })
	status.Conditions, status.ObservedGeneration = all.list, generation
}

func (s *Set) summarize(worst State, stopped bool) {
	if worst.rank() <= 1 {
		s.add(serving.Ready, "", True("", ""))
	} else {
		s.add(serving.Ready, "", worst)
	}
	switch {
	case worst.Stalled:
		s.Inform(serving.Stalled, True(worst.Reason, worst.Message))
	case s.stalled.Stalled:
		s.Inform(serving.Stalled, True(s.stalled.Reason, s.stalled.Message))
	case worst.rank() > 0 && !stopped:
		s.Inform(serving.Reconciling, True(worst.Reason, worst.Message))
	}
}

// Clip shortens a message to what a status should hold.
func Clip(message string) string { return clip(message, maxMessage) }

// Note shortens a message to what an Event can hold.
func Note(message string) string { return clip(message, maxNote) }

// clip returns valid UTF-8. The API server would store anything else changed, and the status
// would then be written for ever.
func clip(message string, limit int) string {
	if len(message) > limit {
		message = message[:limit-3] + "..."
	}
	return strings.ToValidUTF8(message, "")
}
