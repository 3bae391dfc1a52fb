package servingruntime

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// The variables that tell a multi-node server how the model is split.
const (
	PipelineVariable = "PIPELINE_PARALLEL_SIZE"
	TensorVariable   = "TENSOR_PARALLEL_SIZE"
)

const (
	gpuTypesAnnotation = "serving.kserve.io/gpu-resource-types"
	// maxParallelSize keeps the number of GPUs, which is the product of two sizes, within 32 bits.
	maxParallelSize = 4096
)

var (
	knownGPUs = []string{"nvidia.com/gpu", "amd.com/gpu", "intel.com/gpu", "habana.ai/gaudi"}
	notGPUs   = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceStorage, corev1.ResourceEphemeralStorage}
)

// GPUTypes returns the resource names that count as GPUs for an object with these annotations.
func GPUTypes(cfg *settings.Settings, annotations map[string]string, at *field.Path) ([]string, field.ErrorList) {
	var own []string
	var errs field.ErrorList
	if text, set := annotations[gpuTypesAnnotation]; set && (json.Unmarshal([]byte(text), &own) != nil || len(own) == 0) {
		errs = append(errs, field.Invalid(at.Key(gpuTypesAnnotation), text, `must be a JSON list such as ["example.com/gpu"]`))
	}
	return slices.Concat(knownGPUs, cfg.MultiNode.CustomGPUs, own), errs
}

func validateWorker(spec *v1alpha1.ServingRuntimeSpec, cfg *settings.Settings, at *field.Path) field.ErrorList {
	worker := spec.WorkerSpec
	if worker == nil {
		return nil
	}
	gpus, errs := GPUTypes(cfg, spec.Annotations, at.Child("annotations"))
	for i := range spec.Containers {
		if spec.Containers[i].Name == v1beta1.ServerContainer {
			errs = append(errs, ValidateNode(&spec.Containers[i], gpus, at.Child("containers").Index(i))...)
		}
	}
	return append(errs, ValidateWorker(worker.Containers, worker.PipelineParallelSize, worker.TensorParallelSize, gpus, at.Child("workerSpec"))...)
}

// ValidateWorker applies the rules that the workerSpec of a runtime and of a service share.
func ValidateWorker(containers []corev1.Container, pipeline, tensor *int32, gpus []string, at *field.Path) field.ErrorList {
	errs := podspec.ValidateContainers(containers, at.Child("containers"))
	if len(containers) > 1 {
		errs = append(errs, field.TooMany(at.Child("containers"), len(containers), 1))
	} else if len(containers) == 1 {
		errs = append(errs, ValidateNode(&containers[0], gpus, at.Child("containers").Index(0))...)
	}
	checkSize := func(name string, size int32) {
		if size < 1 || size > maxParallelSize {
			errs = append(errs, field.Invalid(at.Child(name), size, fmt.Sprintf("must be from 1 to %d", maxParallelSize)))
		}
	}
	checkSize("pipelineParallelSize", ptr.Deref(pipeline, 1))
	checkSize("tensorParallelSize", ptr.Deref(tensor, 1))
	return errs
}

// ValidateNode checks the server of the head or of a worker.
func ValidateNode(c *corev1.Container, gpus []string, at *field.Path) (errs field.ErrorList) {
	for _, name := range []string{PipelineVariable, TensorVariable} {
		if podspec.EnvVar(c, name) != nil {
			errs = append(errs, field.Forbidden(at.Child("env").Key(name), "is set from workerSpec; give the size there"))
		}
	}
	asked := slices.AppendSeq(slices.Collect(maps.Keys(c.Resources.Limits)), maps.Keys(c.Resources.Requests))
	slices.Sort(asked)
	for _, name := range slices.Compact(asked) {
		if !slices.Contains(notGPUs, name) && !slices.Contains(gpus, string(name)) {
			errs = append(errs, field.Invalid(at.Child("resources"), name,
				fmt.Sprintf("is none of the GPU types %s; add it to the annotation %s", strings.Join(gpus, ", "), gpuTypesAnnotation)))
		}
	}
	return errs
}
