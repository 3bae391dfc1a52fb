package conditions_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
)

func summary(s serving.Status) string {
	var parts []string
	for _, c := range s.Conditions {
		if len(c.Type) > 1 {
			parts = append(parts, string(c.Type)+"="+string(c.Status)+":"+c.Reason)
		}
	}
	return strings.Join(parts, " ")
}

func TestReadyRepeatsTheFirstOfTheWorst(t *testing.T) {
	fine := conditions.True("Fine", "")
	for want, states := range map[string][2]conditions.State{
		"Ready=True:":                                {fine, fine},
		"Ready=True: Reconciling=True:Rolling":       {fine, conditions.Progressing("Rolling", "")},
		"Ready=False:Bad Reconciling=True:Bad":       {conditions.Pending("Soon", ""), conditions.False("Bad", "")},
		"Ready=Unknown:First Reconciling=True:First": {conditions.Pending("First", ""), conditions.Pending("Second", "")},
		"Ready=False:Typo Stalled=True:Typo":         {conditions.FromError(failure.Stall("Typo", "")), fine},
	} {
		var set conditions.Set
		set.Require("A", "", states[0])
		set.Require("B", "", states[1])
		set.Inform("C", conditions.False("Ignored", ""))
		var status serving.Status
		set.Commit(&status, 1, metav1.Now())
		assert.Equal(t, want, summary(status))
	}
}

func TestOnlyAChangeOfStatusMovesTheTime(t *testing.T) {
	var status serving.Status
	commit := func(state conditions.State, generation, second int64) int64 {
		var set conditions.Set
		set.Require("A", "", state)
		set.Commit(&status, generation, metav1.Unix(second, 0))
		assert.Equal(t, generation, status.Condition("A").ObservedGeneration)
		return status.Condition("A").LastTransitionTime.Unix()
	}
	assert.EqualValues(t, 10, commit(conditions.False("One", ""), 1, 10))
	assert.EqualValues(t, 10, commit(conditions.False("Two", ""), 2, 20))
	assert.EqualValues(t, 30, commit(conditions.True("", ""), 2, 30))
	assert.Nil(t, status.Condition(serving.Reconciling))
}

func TestLongMessagesStayValidText(t *testing.T) {
	note := conditions.Note(strings.Repeat("é", 5000))
	assert.True(t, utf8.ValidString(note))
	assert.LessOrEqual(t, len(note), 1024)
}
