package podhealth_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// pod returns a pod as the cache holds it.
func pod(t *testing.T, name string, created int64, status string) corev1.Pod {
	t.Helper()
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}}
	require.NoError(t, yaml.Unmarshal([]byte(status), &p.Status))
	stripped, err := podhealth.Strip(p)
	require.NoError(t, err)
	return *stripped.(*corev1.Pod)
}

func TestAFaultReadsTheSameThroughEveryRetry(t *testing.T) {
	const exit = "{terminated: {exitCode: 1, message: \"denied\\n\"}}"
	for want, phases := range map[string][]string{
		"ModelDownloadFailed: container fetch failed: denied": {
			"initContainerStatuses: [{name: fetch, state: " + exit + "}]",
			"initContainerStatuses: [{name: fetch, state: {waiting: {reason: CrashLoopBackOff, message: back-off 10s}}, lastState: " + exit + "}]",
			"initContainerStatuses: [{name: fetch, state: {running: {}}, lastState: " + exit + "}]",
		},
		"ContainerCrashed: container server exited with code 1: denied": {
			"{initContainerStatuses: [{name: fetch, state: {terminated: {exitCode: 0}}, lastState: " + exit + "}], containerStatuses: [{name: server, state: " + exit + "}]}",
		},
		"ImagePullFailed: container server has no image: not found": {
			"containerStatuses: [{name: server, state: {waiting: {reason: ErrImagePull, message: not found}}}]",
			`containerStatuses: [{name: server, state: {waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image "a": ErrImagePull: not found'}}}]`,
		},
		`ContainerConfigError: container server cannot be created: secret "s" not found`: {
			`containerStatuses: [{name: server, state: {waiting: {reason: CreateContainerConfigError, message: 'secret "s" not found'}}}]`,
		},
		"Unschedulable: no node can run the pod: 2 Insufficient cpu": {
			"conditions: [{type: PodScheduled, status: 'False', message: '2 Insufficient cpu. preemption: no victims'}]",
			"conditions: [{type: PodScheduled, status: 'False', message: '2 Insufficient cpu. no new claims to deallocate, preemption: none.'}]",
		},
		"PodFailed: the pod was stopped (Evicted): disk": {"{phase: Failed, reason: Evicted, message: disk}"},
	} {
		for _, status := range phases {
			fault := podhealth.Summarize([]corev1.Pod{pod(t, "p", 1, status)}, "fetch").Fault
			require.NotNil(t, fault, status)
			assert.Equal(t, want, fault.Reason+": "+fault.Message)
		}
	}
}

func TestSummaryDoesNotDependOnOrder(t *testing.T) {
	const crashed = "containerStatuses: [{name: server, state: {terminated: {exitCode: 1}}}]"
	pods := []corev1.Pod{
		pod(t, "evicted-long-ago", 1, "phase: Failed"),
		pod(t, "recovered", 2, "{conditions: [{type: Ready, status: 'True'}], containerStatuses: [{name: server, lastState: {terminated: {exitCode: 1}}}]}"),
		pod(t, "b", 3, crashed), pod(t, "a", 3, crashed),
	}
	for range pods {
		pods = append(pods[1:], pods[0])
		s := podhealth.Summarize(pods)
		assert.Equal(t, []any{int32(1), int32(2), "a"}, []any{s.Ready, s.Failed, s.Fault.Pod})
	}
}

func TestAPodThatIsStuckWithoutAFaultSaysWhere(t *testing.T) {
	for status, want := range map[string]string{
		"conditions: [{type: PodReadyToStartContainers, status: 'False'}]": "the volumes and network of pod p",
		"containerStatuses: [{name: server, state: {running: {}}}]":        "container server runs, and its readiness probe",
	} {
		s := podhealth.Summarize([]corev1.Pod{pod(t, "p", 1, status)})
		assert.Nil(t, s.Fault)
		assert.Contains(t, s.Waiting, want)
	}
}
