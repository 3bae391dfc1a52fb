package render

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/zeros"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// gpuTagged are the types of server whose images have a variant with -gpu after the tag.
var gpuTagged = []string{"tensorflow-serving", "torchserve", "huggingfaceserver"}

const vllmServer = "vllmserver"

func (c *Component) model() *v1beta1.ModelSpec { return c.Resolved.Service.Spec.Predictor.Model }

// modelPod lays the predictor over its runtime.
func (c *Component) modelPod() (corev1.PodSpec, error) {
	base := c.runtime.Spec.ServingRuntimePodSpec
	if podspec.Container(base.Containers, v1beta1.ServerContainer) == nil {
		return corev1.PodSpec{}, failure.Stall(servingruntime.ReasonInvalid, "%s has no container named %s", c.runtime, v1beta1.ServerContainer)
	}
	pod, err := c.mergePod(base, *c.Pod)
	if err != nil {
		return pod, err
	}

	own := append([]corev1.Container{c.serverOverrides()}, c.Pod.Containers...)
	order := []string{v1beta1.ServerContainer, v1beta1.TransformerContainer}
	for _, container := range slices.Concat(base.Containers, own) {
		if !slices.Contains(order, container.Name) {
			order = append(order, container.Name)
		}
	}
	for _, name := range order {
		from, over := podspec.Container(base.Containers, name), podspec.Container(own, name)
		if from == nil && over == nil {
			continue
		}
		container, err := c.mergeContainer(ptr.Deref(from, corev1.Container{}), ptr.Deref(over, corev1.Container{}))
		if err != nil {
			return pod, err
		}
		pod.Containers = append(pod.Containers, container)
	}
	c.clearZeros(&pod)
	c.tagImage(&pod.Containers[0])
	// A Service named vllm would set VLLM_PORT to a URL, and vLLM would not start.
	if server := c.runtime.ServerType(); c.runtime.IsBuiltIn() && (server == vllmServer || server == "huggingfaceserver") {
		pod.EnableServiceLinks = cmp.Or(pod.EnableServiceLinks, new(false))
	}
	return pod, nil
}

// clearZeros lets the predictor's false, zero and empty values override the runtime's. Arguments are added to the runtime's, so an empty list of them is no override.
func (c *Component) clearZeros(pod *corev1.PodSpec) {
	written := slices.DeleteFunc(zeros.Below(c.Resolved.Service.Spec.Zeros, "predictor"), func(path []string) bool { return path[len(path)-1] == "args" })
	c.cleared = append(zeros.Clear(pod, written), zeros.Clear(&pod.Containers[0], zeros.Below(written, "model"))...)
}

// mergePod returns a pod without containers.
func (c *Component) mergePod(base v1alpha1.ServingRuntimePodSpec, over corev1.PodSpec) (corev1.PodSpec, error) {
	pod, err := podspec.MergePod(corev1.PodSpec{
		NodeSelector: base.NodeSelector, Affinity: base.Affinity, Tolerations: base.Tolerations,
		Volumes: base.Volumes, ImagePullSecrets: base.ImagePullSecrets, SchedulerName: base.SchedulerName,
	}, over)
	if err != nil {
		return pod, failure.Stall(ReasonInvalidSpec, "%s cannot be merged with %s: %v", c.Path(), c.runtime, err)
	}
	return pod, nil
}

// mergeContainer fills in placeholders before the merge, so a value is never read as a template.
func (c *Component) mergeContainer(base, over corev1.Container) (_ corev1.Container, err error) {
	name := cmp.Or(base.Name, over.Name)
	if manifest.HasPlaceholders(name) {
		var fault *field.Error
		values := c.placeholderValues()
		base, fault = podspec.ExpandStrings(base, nil, func(s string) (string, error) { return c.budget.Expand(s, values) })
		if fault != nil {
			return base, failure.Stall(servingruntime.ReasonInvalid, "container %s of %s has a bad placeholder: %v", name, c.runtime, fault)
		}
		over, fault = podspec.ExpandStrings(over, nil, func(s string) (string, error) { return c.budget.ExpandPlain(s, values) })
		if fault != nil {
			return base, failure.Stall(ReasonInvalidSpec, "container %s of %s has a bad placeholder: %v", name, c.Path(), fault)
		}
	}
	over.Args = slices.Concat(base.Args, over.Args)
	if base, err = podspec.MergeContainer(base, over); err != nil {
		return base, failure.Stall(ReasonInvalidSpec, "container %s of %s cannot be merged with %s: %v", name, c.Path(), c.runtime, err)
	}
	return base, nil
}

func (c *Component) placeholderValues() placeholder.Values {
	values := c.Resolved.placeholderValues(c.Resolved.Service.Name)
	values.Annotations = merged(map[string]string{manifest.FormatAnnotation: c.model().ModelFormat.Name}, values.Annotations)
	return values
}

func (res *Resolved) placeholderValues(name string) placeholder.Values {
	return placeholder.Values{Name: name, Namespace: res.Service.Namespace, Labels: res.labels, Annotations: res.Service.Annotations}
}

// serverLabels are those that the built-in runtimes' placeholders read.
func serverLabels(runtime servingruntime.Runtime, model *v1beta1.ModelSpec) map[string]string {
	switch runtime.ServerType() {
	case "mlserver":
		return map[string]string{"modelClass": cmp.Or(map[string]string{
			"xgboost":  "mlserver_xgboost.XGBoostModel",
			"lightgbm": "mlserver_lightgbm.LightGBMModel",
			"mlflow":   "mlserver_mlflow.MLflowRuntime",
		}[model.ModelFormat.Name], "mlserver_sklearn.SKLearnModel")}
	case "torchserve":
		if strings.HasSuffix(ptr.Deref(model.ProtocolVersion, ""), "v2") {
			return map[string]string{"serviceEnvelope": "kservev2"}
		}
		return map[string]string{"serviceEnvelope": "kserve"}
	}
	return nil
}

// serverOverrides returns the model's container fields, with what its type of server needs.
func (c *Component) serverOverrides() corev1.Container {
	over := c.model().Container.DeepCopy()
	over.Name = v1beta1.ServerContainer
	switch hasModel := !c.Files().IsEmpty(); c.runtime.ServerType() {
	case "mlserver":
		if hasModel {
			podspec.DefaultEnv(over, "MLSERVER_MODEL_NAME", c.Resolved.Service.Name)
			podspec.DefaultEnv(over, "MLSERVER_MODEL_URI", modelmount.DefaultPath)
		} else {
			podspec.DefaultEnv(over, "MLSERVER_LOAD_MODELS_AT_STARTUP", "false")
		}
	case "torchserve":
		podspec.DefaultEnv(over, "PROTOCOL_VERSION", ptr.Deref(c.model().ProtocolVersion, "v1"))
	case "tritonserver":
		if !hasModel && !hasFlag(over.Args, "--model-control-mode") {
			over.Args = append(over.Args, "--model-control-mode=explicit")
		}
	}
	return *over
}

func (c *Component) tagImage(server *corev1.Container) {
	if strings.Contains(server.Image, "@") {
		return
	}
	repository, tag := server.Image, ""
	if i := strings.LastIndex(repository, ":"); i > strings.LastIndex(repository, "/") {
		repository, tag = repository[:i], repository[i+1:]
	}
	if c.runtime.ServerType() == vllmServer && c.model().Image == "" && !c.hasAccelerator(server) && !strings.HasSuffix(repository, "-cpu") {
		repository += "-cpu"
	}
	if version := strings.TrimSpace(ptr.Deref(c.model().RuntimeVersion, "")); version != "" {
		tag = version
	} else if tag != "" && !strings.HasSuffix(tag, "-gpu") && modelpod.WantsNvidiaGPU(*server) && slices.Contains(gpuTagged, c.runtime.ServerType()) {
		tag += "-gpu"
	}
	server.Image = strings.TrimSuffix(repository+":"+tag, ":")
}

// hasAccelerator reports whether a server asks for a GPU of any known type, or claims a device.
func (c *Component) hasAccelerator(server *corev1.Container) bool {
	types, _ := servingruntime.GPUTypes(c.Resolved.Settings, c.Meta.Annotations, nil)
	_, count := gpusOf(server, types)
	return count > 0 || modelpod.WantsNvidiaGPU(*server) || len(server.Resources.Claims) > 0
}
