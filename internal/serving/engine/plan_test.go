package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/restore"
)

func (s *simulation) restoreAll(b backup) {
	for _, obj := range b.objects {
		s.restoreObject(obj)
	}
}

func (s *simulation) restoreRecords(b backup) {
	for _, obj := range b.objects {
		if _, is := obj.(*appsv1.ControllerRevision); is {
			s.restoreObject(obj)
		}
	}
}

func (s *simulation) image() string { return s.deployment(0).Spec.Template.Spec.Containers[0].Image }

func TestACanaryIsMeasuredAgainstTheLastRevisionThatWorked(t *testing.T) {
	s := newSimulation(t)
	s.edit(crashes, nil)
	s.settle()
	s.edit(serves, new(int64(0)))
	s.settle()
	for _, s.stopped = range []bool{true, false} {
		s.settle()
	}
	assert.Equal(t, map[int]int{1: 2}, s.answering())
}

func TestARollbackHoldsWhenTheResourceComesBackFromGit(t *testing.T) {
	s := newSimulation(t)
	s.edit(serves, new(int64(0)))
	s.settle()
	b := s.backUp()
	s.restoreResource(b)
	s.noted = restore.Rollout{}
	s.restoreRecords(b)
	s.settle()
	assert.Equal(t, map[int]int{1: 2}, s.answering())
}

func TestAPinnedRevisionIsRestored(t *testing.T) {
	s := newSimulation(t)
	s.pinned, s.runtime = true, 1
	s.settle()
	b := s.backUp()
	s.restoreResource(b)
	s.settle()
	require.Error(t, s.err)
	s.restoreRecords(b)
	s.settle()
	s.now = s.now.Add(time.Hour)
	s.settle()
	assert.Equal(t, "server:0.0", s.image())
}

func TestARestoredWorkloadFollowsItsRuntimeInTheEnd(t *testing.T) {
	s := newSimulation(t)
	b := s.backUp()
	s.restoreResource(b)
	s.restoreAll(b)
	s.runtime++
	s.settle()
	assert.Equal(t, "server:0.0", s.image(), "the runtime that it had may still come")
	s.now = s.result.RecheckAt
	s.settle()
	assert.Equal(t, "server:1.0", s.image())
}

func TestACopyInAnotherNamespaceIsRenderedAnew(t *testing.T) {
	s := newSimulation(t)
	s.percent = new(int64(10))
	s.settle()
	b := s.backUp()
	s.restoreResource(b)
	s.namespace = "staging"
	s.restoreAll(b)
	s.settle()
	assert.Equal(t, []string{"staging"}, s.deployment(0).Spec.Template.Spec.Containers[0].Args)
	assert.Nil(t, s.result.Status.Canary)
}

func TestAnAnnotationOfAnEarlierReleaseCostsNoWrite(t *testing.T) {
	s := newSimulation(t)
	s.deployment(0).Annotations["berth.serving.kserve.io/template"] = `{"spec": {"containers": [{"name": "old"}]}}`
	s.pass()
	for _, step := range s.result.Steps {
		assert.Equal(t, engine.Apply, step.Action)
	}
}
