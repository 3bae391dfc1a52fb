package modelversion

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// Trust notes that an init container runs Berth's own initializer. Any other could write what it likes as its termination message.
func Trust(pod *corev1.PodTemplateSpec, container string) {
	if names := trusted(pod); !slices.Contains(names, container) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, origin.ReportersAnnotation, strings.Join(append(names, container), " "))
	}
}

func trusted(pod metav1.Object) []string {
	return strings.Fields(pod.GetAnnotations()[origin.ReportersAnnotation])
}

// Reported returns what a pod's trusted initializers have downloaded or checked.
func Reported(pod *corev1.Pod) (all origin.Versions) {
	for _, c := range pod.Status.InitContainerStatuses {
		if done := c.State.Terminated; done != nil && done.ExitCode == 0 && slices.Contains(trusted(pod), c.Name) {
			all = add(all, origin.ParseVersions(done.Message))
		}
	}
	if pod.Labels[signaturepolicy.Label] == "" { // Without a policy, the owner can give the initializer any rules.
		for i := range all {
			all[i].Signer = ""
		}
	}
	return all
}
