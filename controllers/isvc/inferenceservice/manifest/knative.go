package manifest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

// knativeFields are those that the CRD of a Knative Service has, for each type of which it lacks
// some. The API server refuses an apply that has any other.
var knativeFields = map[reflect.Type]string{
	reflect.TypeFor[corev1.PodSpec](): "affinity automountServiceAccountToken containers dnsConfig dnsPolicy enableServiceLinks hostAliases " +
		"hostIPC hostNetwork hostPID imagePullSecrets initContainers nodeSelector priorityClassName runtimeClassName schedulerName " +
		"securityContext serviceAccountName shareProcessNamespace tolerations topologySpreadConstraints volumes",
	reflect.TypeFor[corev1.Container](): "args command env envFrom image imagePullPolicy livenessProbe name ports readinessProbe resources " +
		"securityContext startupProbe terminationMessagePath terminationMessagePolicy volumeMounts workingDir",
	reflect.TypeFor[corev1.Probe]():                "failureThreshold initialDelaySeconds periodSeconds successThreshold timeoutSeconds",
	reflect.TypeFor[corev1.ContainerPort]():        "containerPort name protocol",
	reflect.TypeFor[corev1.ResourceRequirements](): "limits requests",
	reflect.TypeFor[corev1.SecurityContext]():      "allowPrivilegeEscalation capabilities privileged readOnlyRootFilesystem runAsGroup runAsNonRoot runAsUser seccompProfile",
	reflect.TypeFor[corev1.VolumeMount]():          "mountPath mountPropagation name readOnly subPath",
}

// FitKnative removes the fields of a pod that Knative's CRD lacks, and returns their paths.
func FitKnative(pod *corev1.PodSpec) []string {
	pod.ServiceAccountName, pod.DeprecatedServiceAccount = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount), ""
	return fitKnative(reflect.ValueOf(pod), nil)
}

func fitKnative(v reflect.Value, at *field.Path) (removed []string) {
	if v = reflect.Indirect(v); v.Kind() == reflect.Slice {
		for i := range v.Len() {
			removed = append(removed, fitKnative(v.Index(i), at.Index(i))...)
		}
	}
	if !v.IsValid() || knativeFields[v.Type()] == "" {
		return removed
	}
	known := strings.Fields(knativeFields[v.Type()])
	for f, member := range v.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" || name == "initContainers" || member.IsZero(): // Knative takes a probe's handler and init containers whole.
		case slices.Contains(known, name):
			removed = append(removed, fitKnative(member, at.Child(name))...)
		default:
			removed = append(removed, at.Child(name).String())
			member.SetZero()
		}
	}
	return removed
}

func (c *checker) warnOfKnativeGaps(p Part, idle idler) {
	if c.mode == v1beta1.ModelMesh && p.Type == v1beta1.PredictorComponent {
		return
	}
	pod := p.Pod.DeepCopy()
	pod.EphemeralContainers = nil // Those have a warning of their own.
	lacking := FitKnative(pod)
	if p.Inline != nil {
		lacking = append(lacking, fitKnative(reflect.ValueOf(p.Inline.Container.DeepCopy()), field.NewPath(p.Inline.Field))...)
	}
	for _, name := range lacking {
		idle(true, name, "a Knative Service has no such field")
	}
}
