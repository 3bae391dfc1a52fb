package modelversion

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

var id = origin.SourceID("hf://a/m")

func text(version string) string { return origin.Versions{{ID: id, Version: version}}.String() }

// pod returns one of the revision a.
func pod(version string, created int64, ready corev1.ConditionStatus) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{KeyLabel: "a"}, Annotations: map[string]string{origin.ReportersAnnotation: "download"}, CreationTimestamp: metav1.Unix(created, 0),
		},
		Status: corev1.PodStatus{
			Conditions:            []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
			InitContainerStatuses: []corev1.ContainerStatus{{Name: "download", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: text(version)}}}},
		},
	}
}

func TestSettle(t *testing.T) {
	first, second, loading := pod("1", 1, "True"), pod("2", 2, "True"), pod("0", 0, "False")
	for name, c := range map[string]struct {
		held, want Held
		revisions  []Revision
	}{
		"a pod that never served holds nothing": {revisions: []Revision{{Key: "a", Pods: []corev1.Pod{loading}}}},
		"the oldest ready pod decides":          {revisions: []Revision{{Key: "a", Pods: []corev1.Pod{second, loading, first}}}, want: Held{"a": text("1")}},
		"what is held stays":                    {held: Held{"a": text("1")}, revisions: []Revision{{Key: "a", Pods: []corev1.Pod{second}}}, want: Held{"a": text("1")}},
		"an unknown key waits for its revision": {held: Held{"old": text("1")}, revisions: []Revision{{Key: "a"}}, want: Held{"old": text("1")}},
		"and goes with the next version":        {held: Held{"old": text("1")}, revisions: []Revision{{Key: "a", Pods: []corev1.Pod{second}}}, want: Held{"a": text("2")}},
		"a group learns from one of its pods": {
			revisions: []Revision{{Key: "b", Group: "g"}, {Key: "c"}, {Key: "a", Group: "g", Pods: []corev1.Pod{first}}}, want: Held{"a": text("1"), "b": text("1")},
		},
		"a new member takes its group's version": {
			held: Held{"b": text("1")}, revisions: []Revision{{Key: "a", Group: "g", Pods: []corev1.Pod{second}}, {Key: "b", Group: "g"}}, want: Held{"a": text("1"), "b": text("1")},
		},
	} {
		assert.Equal(t, c.want, Settle(c.held, c.revisions), name)
	}
	assert.Nil(t, Held{"a": text("1")}.Mismatch(&first))
	assert.Equal(t, "0", Held{"a": text("1")}.Mismatch(&loading).Version)
}

func TestASignerCountsOnlyUnderAPolicyAndIsNotCarried(t *testing.T) {
	signed := func(signer string) string { return origin.Versions{{ID: id, Version: "1", Signer: signer}}.String() }
	p := pod("1", 1, "True")
	p.Status.InitContainerStatuses[0].State.Terminated.Message = signed("new")
	assert.Equal(t, text("1"), Reported(&p).String())

	p.Labels[signaturepolicy.Label] = "rules"
	held := Held{"earlier": signed("old")}.Carry("earlier", "a")
	assert.Equal(t, text("1"), held["a"])
	assert.Equal(t, Held{"a": signed("new")}, Settle(held, []Revision{{Key: "a", Pods: []corev1.Pod{p}}}))
}

func TestStatusShowsEachDigestThatModelcarsRun(t *testing.T) {
	var pods []corev1.Pod
	for i, digest := range []string{"sha256:1", "sha256:2", "sha256:1"} {
		p := pod("", int64(i), "True")
		p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "modelcar-init", ImageID: "r/m@" + digest}}
		stripped, err := podhealth.Strip(&p)
		require.NoError(t, err)
		pods = append(pods, *stripped.(*corev1.Pod))
	}
	assert.Equal(t, []serving.ModelVersion{{Revision: "r", Source: "oci://r/m", Version: "sha256:1"}, {Revision: "r", Source: "oci://r/m", Version: "sha256:2"}},
		Held{}.Describe([]Revision{{Name: "r", Pods: pods}}))
}
