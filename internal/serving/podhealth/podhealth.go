// Package podhealth reads from a pod's status why it does not serve, in its owner's terms.
package podhealth

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/internal/contract/origin"
)

// Reasons why a pod does not serve.
const (
	Unschedulable       = "Unschedulable"
	ImagePullFailed     = "ImagePullFailed"
	ContainerInvalid    = "ContainerConfigError"
	OutOfMemory         = "OutOfMemory"
	ModelDownloadFailed = "ModelDownloadFailed"
	ContainerCrashed    = "ContainerCrashed"
	PodFailed           = "PodFailed"
)

// A Fault is something wrong with a pod. It stays the same while the kubelet retries, so a
// status that repeats it does not flap.
type Fault struct {
	// Container is empty if the fault is the whole pod's.
	Pod, Container  string
	Reason, Message string
	// Exit is how the container last ended, if the fault is that it did.
	Exit *corev1.ContainerStateTerminated
}

// A Summary describes a set of pods.
type Summary struct {
	Ready, Failed int32
	// Downloading is true if a pod is fetching its model.
	Downloading bool
	// Waiting says what the newest pod that is neither ready nor failing waits for, if that is known.
	Waiting string
	// Fault is that of the newest pod that has one, or nil.
	Fault *Fault
}

// Summarize describes pods. Downloaders name the init containers that fetch the model.
func Summarize(pods []corev1.Pod, downloaders ...string) (s Summary) {
	pods = slices.SortedFunc(slices.Values(pods), func(a, b corev1.Pod) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i := range pods {
		pod := &pods[i]
		// A failed pod lingers after it has been replaced, and then says nothing of the present.
		if pod.DeletionTimestamp != nil || (pod.Status.Phase == corev1.PodFailed && i > 0) {
			continue
		}
		if c := condition(pod, corev1.PodReady); c.Status == corev1.ConditionTrue {
			s.Ready++
		} else if fault := diagnose(pod, downloaders); fault != nil {
			s.Failed++
			fault.Pod = pod.Name
			s.Fault = cmp.Or(s.Fault, fault)
		} else if slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Running != nil && slices.Contains(downloaders, c.Name)
		}) {
			s.Downloading = true
		} else {
			s.Waiting = cmp.Or(s.Waiting, waitingFor(pod))
		}
	}
	return s
}

// waitingFor names the stage that a pod is at. A bad volume or probe shows nowhere else in its status.
func waitingFor(pod *corev1.Pod) string {
	if condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse {
		return fmt.Sprintf("the volumes and network of pod %s are not set up yet; if this lasts, kubectl describe pod says why", pod.Name)
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil && !c.Ready {
			return fmt.Sprintf("container %s runs, and its readiness probe has not passed yet", c.Name)
		}
	}
	return ""
}

func condition(pod *corev1.Pod, t corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == t {
			return c
		}
	}
	return corev1.PodCondition{}
}

// The scheduler follows the cause with what else it tried.
var schedulerAside = regexp.MustCompile(`\.?( no new claims to deallocate.*| preemption:.*)?$`)

func diagnose(pod *corev1.Pod, downloaders []string) *Fault {
	if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse && c.Reason != corev1.PodReasonSchedulingGated {
		return &Fault{Reason: Unschedulable, Message: "no node can run the pod: " + schedulerAside.ReplaceAllString(c.Message, "")}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return &Fault{Reason: PodFailed, Message: fmt.Sprintf("the pod was stopped (%s): %s", pod.Status.Reason, pod.Status.Message)}
	}
	for _, c := range pod.Status.InitContainerStatuses {
		if done := c.State.Terminated; done != nil && done.ExitCode == 0 {
			continue
		}
		if fault := diagnoseContainer(c, slices.Contains(downloaders, c.Name)); fault != nil {
			fault.Container = c.Name
			return fault
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if fault := diagnoseContainer(c, false); fault != nil {
			fault.Container = c.Name
			return fault
		}
	}
	return nil
}

// The kubelet alternates between the pull's error and the same error behind this prefix.
var pullBackOff = regexp.MustCompile(`^Back-off pulling image "[^"]*": (ErrImagePull: )?`)

func diagnoseContainer(c corev1.ContainerStatus, downloads bool) *Fault {
	if c.Ready {
		return nil
	}
	if waiting := c.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName":
			return &Fault{Reason: ImagePullFailed,
				Message: fmt.Sprintf("container %s has no image: %s", c.Name, pullBackOff.ReplaceAllString(waiting.Message, ""))}
		case "CreateContainerConfigError", "CreateContainerError":
			return &Fault{Reason: ContainerInvalid, Message: fmt.Sprintf("container %s cannot be created: %s", c.Name, waiting.Message)}
		}
	}
	exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if exit == nil {
		return nil
	}
	fault := &Fault{Exit: exit}
	words := strings.TrimSpace(exit.Message)
	switch {
	case exit.Reason == "OOMKilled":
		fault.Reason, fault.Message = OutOfMemory, fmt.Sprintf("container %s ran out of memory; raise its resources.limits.memory", c.Name)
	case downloads:
		fault.Reason = ModelDownloadFailed
		fault.Message = fmt.Sprintf("container %s failed: %s", c.Name, cmp.Or(words, fmt.Sprintf("exit code %d", exit.ExitCode)))
	default:
		fault.Reason = ContainerCrashed
		fault.Message = fmt.Sprintf("container %s exited with code %d: %s", c.Name, exit.ExitCode, cmp.Or(words, "see its log with kubectl logs --previous"))
	}
	return fault
}

// Strip is a cache transform that keeps only what Summarize reads, and the pod's labels, node, addresses and model versions.
func Strip(obj any) (any, error) {
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return obj, nil
	}
	keep := func(all []corev1.ContainerStatus) []corev1.ContainerStatus {
		for i, c := range all {
			all[i] = corev1.ContainerStatus{Name: c.Name, Ready: c.Ready, State: c.State, LastTerminationState: c.LastTerminationState}
			if strings.HasPrefix(c.Name, origin.ModelcarInitName) { // Its digest is the model's version.
				all[i].ImageID = c.ImageID
			}
		}
		return all
	}
	var annotations map[string]string
	if reporters, found := pod.Annotations[origin.ReportersAnnotation]; found {
		annotations = map[string]string{origin.ReportersAnnotation: reporters}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels: pod.Labels, Annotations: annotations, CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName},
		Status: corev1.PodStatus{
			Phase: pod.Status.Phase, Reason: pod.Status.Reason, Message: pod.Status.Message, PodIPs: pod.Status.PodIPs,
			Conditions: []corev1.PodCondition{
				condition(pod, corev1.PodScheduled), condition(pod, corev1.PodReadyToStartContainers), condition(pod, corev1.PodReady),
			},
			InitContainerStatuses: keep(pod.Status.InitContainerStatuses),
			ContainerStatuses:     keep(pod.Status.ContainerStatuses),
		},
	}, nil
}
