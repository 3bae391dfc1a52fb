package render

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/picker"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	sidecarContainer = "llm-d-routing-sidecar"
	poolGroupFlag    = "--pool-group="
	// sideChannelVariable is the address at which an engine offers its KV cache to others. vLLM's default is localhost.
	sideChannelVariable = "VLLM_NIXL_SIDE_CHANNEL_HOST"
)

// completeEngine adds what no preset can know, or what those of KServe leave out.
func (w *Workload) completeEngine(of *Pod, serves bool) {
	pod := &of.Template.Spec
	if sidecar := podspec.Container(pod.InitContainers, sidecarContainer); sidecar != nil {
		podspec.DefaultEnv(sidecar, "INFERENCE_POOL_NAME", w.Resolved.PoolName())
		if i := slices.IndexFunc(sidecar.Command, isPoolGroupFlag); i >= 0 {
			sidecar.Command[i] = poolGroupFlag + w.Resolved.poolGroup()
		}
	}
	c := podspec.Container(pod.Containers, mainContainer)
	if c == nil {
		return
	}
	if w.role != both {
		defaultFieldEnv(c, sideChannelVariable, "status.podIP")
	}
	w.trace(c)
	if !rules.TakesFlags(c, w.Resolved.profile()) {
		return
	}
	if serves && w.Resolved.needsAdapterSidecar() {
		if of.front = serverPort; len(c.Ports) > 0 {
			of.front = c.Ports[0].ContainerPort
		}
	}
	w.addFlags(c, of.front != 0)
	// Kubernetes would set VLLM_PORT to that Service's URL. Berth's own script clears it.
	if w.Resolved.HasVLLMService && pod.EnableServiceLinks == nil && !slices.Contains(c.Command, rules.PresetMarker) {
		pod.EnableServiceLinks = new(false)
	}
}

func isPoolGroupFlag(arg string) bool { return strings.HasPrefix(arg, poolGroupFlag) }

// BlindSidecar returns the image of a routing sidecar that finds no prefill pod, since it is too old for its v1 InferencePool.
func BlindSidecar(pod *corev1.PodTemplateSpec) (image string, found bool) {
	sidecar := podspec.Container(pod.Spec.InitContainers, sidecarContainer)
	if sidecar == nil || !slices.Contains(sidecar.Command, poolGroupFlag+inferencev1.GroupName) || !slices.Contains(sidecar.Command, "--enable-ssrf-protection=true") {
		return "", false
	}
	v := picker.ImageVersion(sidecar.Image)
	return sidecar.Image, v != nil && v.LessThan(version.MajorMinor(0, 10))
}

// defaultFieldEnv sets a variable to a field of the pod, unless the container has it.
func defaultFieldEnv(c *corev1.Container, name, fieldPath string) {
	if podspec.EnvVar(c, name) == nil {
		podspec.SetEnv(c, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: fieldPath}}})
	}
}
