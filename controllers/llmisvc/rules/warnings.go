package rules

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/config/presets"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

var adaptersPath = root.Child("model", "lora", "adapters")

// Warnings lists the fields that have no effect, in a service that is merged with its baseRefs.
func Warnings(spec *compose.Spec) (warnings []string) {
	warn := func(when bool, at *field.Path, why string) {
		if when {
			warnings = append(warnings, fmt.Sprintf("%s has no effect %s", at, why))
		}
	}
	warn(len(Adapters(spec)) > 0 && !Downloads(spec), adaptersPath, "while storageInitializer.enabled is false")
	for i, adapter := range Adapters(spec) {
		warn(adapter.LoRA != nil, adaptersPath.Index(i).Child("lora"), "on an adapter")
		warn(adapter.Confidential != nil, adaptersPath.Index(i).Child("confidential"), "on an adapter; the model's applies to it")
	}
	warn(spec.Model.Confidential.IsEnabled() && !Downloads(spec), root.Child("model", "confidential"), "while storageInitializer.enabled is false")
	warnings = slices.Concat(warnings, confidential(spec).Warnings, loraWarnings(spec))
	eachWorkload(spec, func(w *v1alpha2.WorkloadSpec, at *field.Path) {
		warnings = append(warnings, gpuWarning(w, at.Child("parallelism"))...)
		warnOfPods(spec, w, at, warn)
		p, at := ptr.Deref(w.Parallelism, v1alpha2.ParallelismSpec{}), at.Child("parallelism")
		warn(w.Worker == nil && p.Data != nil && GroupSize(w) > 1, at.Child("dataLocal"), "without worker: all ranks run in one pod")
		warn(p.DataRPCPort != nil && (w.Worker == nil || p.Data == nil), at.Child("dataRPCPort"), "without worker and data")
		warnOfCommand(spec, w, at, warn)
	})
	if spec.Prefill != nil && compose.Scheduler(spec) == nil {
		warnings = append(warnings, "spec.prefill gets no requests without spec.router.scheduler, which chooses a prefill pod for each")
	}
	warnOfRouter(spec, warn)
	warnOfEngine(spec, warn)
	return warnings
}

func warnOfRouter(spec *compose.Spec, warn func(bool, *field.Path, string)) {
	router := ptr.Deref(spec.Router, v1alpha2.RouterSpec{})
	warn(router.Gateway != nil && router.Route == nil, root.Child("router", "gateway"), "without spec.router.route")
	warn(router.Ingress != nil && router.Scheduler != nil, schedulerPath, "on requests that come through the Ingress")
	warn(NamesParentsTwice(spec), RoutePath.Child("spec", "parentRefs"), "beside spec.router.gateway.refs")
	if s := router.Scheduler; s != nil {
		warn(router.Route == nil, schedulerPath, "until some HTTPRoute leads to its pool; add spec.router.route")
		own := s.Template != nil || s.Tokenizer != nil || s.Config != nil || s.Replicas != nil || len(s.Labels)+len(s.Annotations) > 0 || (s.Pool != nil && s.Pool.Spec != nil)
		warn(own && compose.PoolRef(spec) != "", schedulerPath, "apart from pool.ref, since that pool has its own picker")
	}
}

func loraWarnings(spec *compose.Spec) (warnings []string) {
	if compose.Engine(spec) != presets.DefaultEngine {
		return nil
	}
	limits, at := ptr.Deref(spec.Model.LoRA, v1alpha2.LoRASpec{}).LoRALimits, root.Child("model", "lora")
	if ranks := []int32{1, 8, 16, 32, 64, 128, 256, 320, 512}; !slices.Contains(ranks, ptr.Deref(limits.MaxRank, 1)) {
		warnings = append(warnings, fmt.Sprintf("%s will stop vLLM, which takes only %v", at.Child("maxRank"), ranks))
	}
	if limits.MaxCPUAdapters != nil && *limits.MaxCPUAdapters < ptr.Deref(limits.MaxAdapters, 1) {
		warnings = append(warnings, fmt.Sprintf("%s will stop vLLM, which needs it to be at least maxAdapters", at.Child("maxCpuAdapters")))
	}
	return warnings
}

// OverridesDownload reports whether a pod gives the initializer a command or arguments, which are Berth's to choose.
func OverridesDownload(spec *compose.Spec, pod *corev1.PodSpec) bool {
	c := podspec.Container(ptr.Deref(pod, corev1.PodSpec{}).InitContainers, modelmount.InitializerName)
	return Downloads(spec) && c != nil && len(c.Command)+len(c.Args) > 0
}

func warnOfPods(spec *compose.Spec, w *v1alpha2.WorkloadSpec, at *field.Path, warn func(bool, *field.Path, string)) {
	const download = "in the command and args of storage-initializer; to download in your own way, use a ClusterStorageContainer or turn storageInitializer off"
	warn(OverridesDownload(spec, w.Template), at.Child("template", "initContainers"), download)
	warn(OverridesDownload(spec, w.Worker), at.Child("worker", "initContainers"), download)
	if kv, server := w.KVCacheOffloading, serverOf(w); kv != nil {
		at, command := at.Child("kvCacheOffloading"), strings.Join(server.Command, " ")
		warn(kv.CPU.IsZero(), at, "while its cpu is 0")
		warn(command != "" && !strings.Contains(command, "vllm"), at, "on the flags of a command that does not name vllm; pass them yourself")
		warn(strings.Contains(VLLMLine(server), "--kv-transfer-config"), at, "on vLLM beside your own --kv-transfer-config; list both connectors there in a MultiConnector")
	}
}

// VLLMLine returns all the text in which a container may give vLLM a flag, with hyphens for the underscores that vLLM takes too.
func VLLMLine(c *corev1.Container) string {
	extra := ptr.Deref(podspec.EnvVar(c, "VLLM_ADDITIONAL_ARGS"), corev1.EnvVar{})
	return strings.ReplaceAll(strings.Join(slices.Concat(c.Command, c.Args, []string{extra.Value}), " "), "_", "-")
}

// warnOfCommand covers the commands that Berth cannot add flags to.
func warnOfCommand(spec *compose.Spec, w *v1alpha2.WorkloadSpec, parallelism *field.Path, warn func(bool, *field.Path, string)) {
	c := podspec.Container(ptr.Deref(w.Template, corev1.PodSpec{}).Containers, "main")
	if c == nil {
		return
	}
	profile, adapted := compose.Profile(spec), len(Adapters(spec)) > 0
	own, foreign := "on the flags of a command that does not name "+profile.Command+"; pass them yourself", len(c.Command) > 0 && !TakesFlags(c, profile)
	warn(foreign && w.Worker == nil && w.Parallelism != nil, parallelism, own)
	warn(foreign && adapted, adaptersPath, own)
	warn(adapted && strings.Contains(VLLMLine(c), "--lora-modules"), adaptersPath, "on vLLM unless your --lora-modules lists them")
}

// RouteWarnings lists the router's fields that publish nothing. Labels are the service's.
func RouteWarnings(spec *compose.Spec, labels map[string]string) []string {
	router, own := ptr.Deref(spec.Router, v1alpha2.RouterSpec{}), HTTP(spec)
	ownRoute := len(own.Refs) > 0 || (own.Spec != nil && len(own.Spec.Rules) > 0)
	managed := (router.Route != nil && !ownRoute) || (router.Ingress != nil && len(router.Ingress.Refs) == 0)
	switch {
	case serving.IsClusterLocal(labels) && (router.Route != nil || router.Ingress != nil):
		return []string{"spec.router.route and spec.router.ingress have no effect while the service has the visibility label cluster-local"}
	case router.Route != nil && !ownRoute && !IsRoutable(strings.TrimSpace(ptr.Deref(spec.Model.Name, "any"))) && !strings.Contains(*spec.Model.Name, "{{"):
		return []string{"spec.model.name cannot be part of a route, so callers reach the model only by the service's own path; use letters, digits and . _ - / : @ +"}
	case len(router.ExtraPaths) > 0 && !managed:
		return []string{"spec.router.extraPaths has no effect without the preset's route or Berth's Ingress"}
	}
	return nil
}
