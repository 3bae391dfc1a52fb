package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

func engineName(spec *compose.Spec) field.ErrorList {
	if len(validation.IsDNS1123Label(compose.Engine(spec))) > 0 {
		return field.ErrorList{field.Invalid(root.Child("engine"), spec.Engine, "must be a name such as vllm, sglang or llamacpp")}
	}
	return nil
}

// TakesFlags reports whether a container starts the engine of a profile.
func TakesFlags(c *corev1.Container, profile *v1alpha2.EngineProfile) bool {
	return profile.Command != "" && slices.ContainsFunc(c.Command, func(s string) bool { return strings.Contains(s, profile.Command) })
}

// LiveObstacle says why a change to the adapters of a spec, which is merged with its presets, needs new pods.
// It returns nothing if the running ones can load them. Containers are the cluster's.
func LiveObstacle(spec *compose.Spec, containers []v1alpha1.ClusterStorageContainer) (obstacle string) {
	profile := compose.Profile(spec)
	if profile.Adapters == nil || profile.Adapters.Live == nil || len(profile.Flags[v1alpha2.SettingListen]) == 0 {
		return "the engine " + compose.Engine(spec) + " loads adapters only at its start"
	}
	if !Downloads(spec) {
		return "storageInitializer.enabled is false"
	}
	for _, adapter := range Adapters(spec) {
		uri := strings.TrimSpace(adapter.URI)
		if modelmount.IsClaim(uri) {
			return "an adapter is on a claim, which a pod mounts at its start"
		} else if c := modelmount.BestContainer(containers, v1alpha1.InitContainer, uri); c != nil && c.Labels[serving.BuiltInLabel] != c.Name {
			return "ClusterStorageContainer " + c.Name + " downloads an adapter"
		}
	}
	eachWorkload(spec, func(w *v1alpha2.WorkloadSpec, _ *field.Path) {
		obstacle = cmp.Or(obstacle, workloadObstacle(w, profile))
	})
	return obstacle
}

func workloadObstacle(w *v1alpha2.WorkloadSpec, profile *v1alpha2.EngineProfile) string {
	server, download := serverOf(w), podspec.Container(ptr.Deref(w.Template, corev1.PodSpec{}).InitContainers, modelmount.InitializerName)
	line, script := VLLMLine(server), compose.Script(server)
	setsAPI := slices.ContainsFunc(server.Env, func(v corev1.EnvVar) bool { return profile.Adapters.Live.Env[v.Name] != "" })
	switch {
	case w.Worker != nil || (w.Parallelism != nil && ptr.Deref(w.Parallelism.Data, 1) > 1):
		return "a replica has several pods or API servers"
	case !TakesFlags(server, profile) || (script != "" && !strings.Contains(script, "$@") && !strings.Contains(script, "for arg")):
		return "Berth cannot give the server's command any flags"
	case setsAPI || strings.Contains(line, profile.Adapters.Flag+" ") || strings.Contains(line, profile.Adapters.Flag+"="):
		return "the server's own arguments or variables manage its adapters"
	case strings.Contains(line, "--api-key") || strings.Contains(line, "--api-server-count") || podspec.EnvVar(server, profile.Adapters.Live.KeyVariable) != nil:
		return "the server asks for a key of its own, or has several API servers"
	case download != nil && download.Image != "":
		return "the service has an initializer of its own"
	}
	return ""
}

// AdapterWarnings says so if an edit to the adapters restarts the pods. Old is merged with its baseRefs and may be nil,
// and now is merged with its presets too.
func AdapterWarnings(old, now *compose.Spec, containers []v1alpha1.ClusterStorageContainer) []string {
	sources := func(spec *compose.Spec) (all []string) {
		for _, adapter := range Adapters(spec) {
			all = append(all, ptr.Deref(adapter.Name, ""), adapter.URI)
		}
		return all
	}
	if old == nil {
		old = &compose.Spec{Model: v1alpha2.LLMModelSpec{LoRA: &v1alpha2.LoRASpec{}}}
	}
	switch obstacle := LiveObstacle(now, containers); {
	case slices.Equal(sources(old), sources(now)) || !Downloads(now):
		return nil
	case obstacle != "":
		return []string{fmt.Sprintf("a change to %s is an ordinary rollout, which replaces the pods, since %s", adaptersPath, obstacle)}
	case (old.Model.LoRA == nil) != (now.Model.LoRA == nil):
		return []string{"adding or removing spec.model.lora itself replaces the pods; while it stays, even as {}, adapters change without a restart"}
	}
	return nil
}

// warnOfEngine covers the fields that the engine's profile has no flag for.
func warnOfEngine(spec *compose.Spec, warn func(bool, *field.Path, string)) {
	profile, why := compose.Profile(spec), "with the engine "+compose.Engine(spec)
	lacks := func(set bool, setting v1alpha2.EngineSetting, at *field.Path) {
		warn(set && len(profile.Flags[setting]) == 0, at, why)
	}
	eachWorkload(spec, func(w *v1alpha2.WorkloadSpec, at *field.Path) {
		p := ptr.Deref(w.Parallelism, v1alpha2.ParallelismSpec{})
		for setting, set := range map[v1alpha2.EngineSetting]bool{
			v1alpha2.SettingTensor: p.Tensor != nil, v1alpha2.SettingPipeline: p.Pipeline != nil, v1alpha2.SettingData: p.Data != nil, v1alpha2.SettingExpert: p.Expert,
		} {
			lacks(set, setting, at.Child("parallelism", string(setting)))
		}
		lacks(w.KVCacheOffloading != nil, v1alpha2.SettingKVTransfer, at.Child("kvCacheOffloading"))
	})
	limits, at := ptr.Deref(spec.Model.LoRA, v1alpha2.LoRASpec{}).LoRALimits, root.Child("model", "lora")
	lacks(limits.MaxRank != nil, v1alpha2.SettingMaxRank, at.Child("maxRank"))
	lacks(limits.MaxAdapters != nil, v1alpha2.SettingMaxAdapters, at.Child("maxAdapters"))
	lacks(limits.MaxCPUAdapters != nil, v1alpha2.SettingMaxCPUAdapters, at.Child("maxCpuAdapters"))
	lacks(spec.Tracing != nil && compose.Scheduler(spec) == nil, v1alpha2.SettingTraces, root.Child("tracing"))
	warn(len(Adapters(spec)) > 0 && profile.Adapters == nil, adaptersPath, why)
}
