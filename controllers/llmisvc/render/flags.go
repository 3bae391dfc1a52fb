package render

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

var flagName = regexp.MustCompile(`--[a-z][a-z-]*`)

// A flagList collects those flags that a command line lacks.
type flagList struct {
	profile *v1alpha2.EngineProfile
	given   []string
	args    []string
}

// add takes flags with their values, and leaves out each that the line has.
func (f *flagList) add(args ...string) {
	known := false
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(arg, "--") {
			known, f.given = slices.Contains(f.given, name), append(f.given, name)
		}
		if !known {
			f.args = append(f.args, arg)
		}
	}
}

// set adds the engine's flags for a setting.
func (f *flagList) set(wanted bool, setting v1alpha2.EngineSetting, value string) {
	if !wanted {
		return
	}
	args := slices.Clone(f.profile.Flags[setting])
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "{value}", value)
	}
	f.add(args...)
}

func (f *flagList) setCount(setting v1alpha2.EngineSetting, count *int32) {
	f.set(count != nil, setting, strconv.Itoa(int(ptr.Deref(count, 0))))
}

func (res *Resolved) profile() *v1alpha2.EngineProfile { return compose.Profile(res.Spec) }

// addFlags gives the server the flags that follow from the spec. The owner's own come later, and so win,
// except over the address of a server that stands behind a sidecar.
func (w *Workload) addFlags(c *corev1.Container, behindSidecar bool) {
	first := flagList{profile: w.Resolved.profile(), given: slices.Clip(flagName.FindAllString(rules.VLLMLine(c), -1))}
	last, listen := first, flagList{profile: first.profile}
	w.parallelismFlags(&first)
	w.Resolved.adapterFlags(&first, c)
	if kv := w.Spec.KVCacheOffloading; kv != nil {
		first.set(!kv.CPU.IsZero(), v1alpha2.SettingKVTransfer, compose.KVTransferConfig(kv))
	}
	endpoint := w.Resolved.tracesEndpoint()
	last.set(endpoint != "", v1alpha2.SettingTraces, podspec.Literal(endpoint))
	listen.set(behindSidecar, v1alpha2.SettingListen, strconv.Itoa(innerPort))
	if script := compose.Script(c); strings.Contains(script, "eval ") && !slices.Contains(c.Command, rules.PresetMarker) {
		// This script has a shell read its arguments once more.
		hasSyntax := func(arg string) bool { return strings.ContainsFunc(arg, isShellSyntax) }
		quoteWhere(first.args, hasSyntax)
		quoteWhere(last.args, hasSyntax)
		quoteWhere(c.Args, isBareChatTemplate)
	}
	at := 0
	for compose.Script(c) == "" && at < len(c.Args) && !strings.HasPrefix(c.Args[at], "-") {
		at++ // past a subcommand and its model
	}
	c.Args = slices.Concat(c.Args[:at], first.args, c.Args[at:], last.args, listen.args)
}

// parallelismFlags is for one pod. The presets of groups have their own.
func (w *Workload) parallelismFlags(flags *flagList) {
	if p := ptr.Deref(w.Spec.Parallelism, v1alpha2.ParallelismSpec{}); !w.IsGroup() {
		flags.setCount(v1alpha2.SettingTensor, p.Tensor)
		flags.setCount(v1alpha2.SettingPipeline, p.Pipeline)
		flags.setCount(v1alpha2.SettingData, p.Data)
		flags.set(p.Expert, v1alpha2.SettingExpert, "")
	}
}

// adapterFlags also gives the server the variables that let it load adapters while it runs. The limits hold for those too.
func (res *Resolved) adapterFlags(flags *flagList, c *corev1.Container) {
	api, limits := flags.profile.Adapters, ptr.Deref(res.Spec.Model.LoRA, v1alpha2.LoRASpec{}).LoRALimits
	if api == nil {
		return
	}
	var modules []string
	for _, a := range res.adaptersAtStart() {
		if api.Select != "" { // The sidecar translates each name.
			modules = append(modules, a.module(api, sidecarapi.AdapterID(a.name, "")))
		} else {
			modules = append(modules, podspec.Literal(a.module(api, a.name)), podspec.Literal(a.module(api, res.qualified(a.name))))
		}
	}
	if len(modules) > 0 {
		flags.add(append([]string{api.Flag}, modules...)...)
	}
	flags.set(len(modules) > 0 || limits != v1alpha2.LoRALimits{} || res.LoadsLive, v1alpha2.SettingLoRA, "")
	flags.setCount(v1alpha2.SettingMaxRank, limits.MaxRank)
	flags.setCount(v1alpha2.SettingMaxAdapters, limits.MaxAdapters)
	flags.setCount(v1alpha2.SettingMaxCPUAdapters, limits.MaxCPUAdapters)
	if res.LoadsLive {
		flags.add(api.Live.Args...)
		for _, name := range slices.Sorted(maps.Keys(api.Live.Env)) {
			podspec.DefaultEnv(c, name, api.Live.Env[name])
		}
	}
}

// module is the adapter as a value of the engine's flag, under the given name. vLLM takes JSON for a name that its plain form cannot hold.
func (a adapter) module(api *v1alpha2.EngineAdapters, name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r == '=' || r == ',' || isShellSyntax(r) }) && name[0] != '-' {
		return strings.NewReplacer("{name}", name, "{path}", a.MountPath).Replace(api.Value)
	}
	module, _ := json.Marshal(map[string]string{"name": name, "path": a.MountPath}) // strings always marshal
	return string(module)
}

func isShellSyntax(r rune) bool {
	return r <= ' ' || strings.ContainsRune("$`\\\"';&|<>(){}[]*?#~!", r)
}

// isBareChatTemplate tells Jinja from an argument that was written for the shell.
func isBareChatTemplate(arg string) bool {
	value := arg
	if flag, after, cut := strings.Cut(arg, "="); cut && strings.HasPrefix(flag, "--") && !strings.Contains(flag, " ") {
		value = after
	}
	return (strings.Contains(value, "{{") || strings.Contains(value, "{%")) && !strings.ContainsAny(value[:1], `'"-`)
}

func quoteWhere(args []string, needed func(string) bool) {
	for i, arg := range args {
		if needed(arg) {
			args[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
}
