package render

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	sidecarContainer = "llm-d-routing-sidecar"
	poolGroupFlag    = "--pool-group="
	// extraArgsVariable holds further flags for vLLM, as shell words.
	extraArgsVariable = "VLLM_ADDITIONAL_ARGS"
	// endOfPreset is in the command of Berth's presets, whose script takes arguments as text.
	endOfPreset = "--end-of-preset"
)

// completeEngine adds what no preset can know, or what those of KServe leave out.
func (w *Workload) completeEngine(pod *corev1.PodSpec) {
	if sidecar := podspec.Container(pod.InitContainers, sidecarContainer); sidecar != nil {
		podspec.DefaultEnv(sidecar, "INFERENCE_POOL_NAME", w.Resolved.PoolName())
		if i := slices.IndexFunc(sidecar.Command, isPoolGroupFlag); i >= 0 {
			sidecar.Command[i] = poolGroupFlag + w.Resolved.poolGroup()
		}
	}
	c := podspec.Container(pod.Containers, mainContainer)
	if c == nil || !slices.ContainsFunc(c.Command, func(s string) bool { return strings.Contains(s, "vllm") }) {
		return
	}
	flags := w.missingFlags(c)
	if script := compose.Script(c); strings.Contains(script, "eval ") && !slices.Contains(c.Command, endOfPreset) {
		// This script has a shell read its arguments once more.
		quoteWhere(flags, func(arg string) bool { return strings.ContainsFunc(arg, isShellSyntax) })
		quoteWhere(c.Args, isBareChatTemplate)
	}
	at := 0
	for compose.Script(c) == "" && at < len(c.Args) && !strings.HasPrefix(c.Args[at], "-") {
		at++ // past a subcommand and its model
	}
	c.Args = slices.Concat(c.Args[:at], flags, c.Args[at:])
}

func isPoolGroupFlag(arg string) bool { return strings.HasPrefix(arg, poolGroupFlag) }

// missingFlags returns those for parallelism and adapters that vLLM's command line lacks.
func (w *Workload) missingFlags(c *corev1.Container) (flags []string) {
	line := strings.Join(slices.Concat(c.Command, c.Args), " ")
	if extra := podspec.EnvVar(c, extraArgsVariable); extra != nil {
		line += " " + extra.Value
	}
	line = strings.ReplaceAll(line, "_", "-") // vLLM takes either
	add := func(wanted bool, flag string, values ...string) {
		if wanted && !strings.Contains(line, flag) {
			flags = append(append(flags, flag), values...)
		}
	}
	if p := ptr.Deref(w.Spec.Parallelism, v1alpha2.ParallelismSpec{}); !w.IsGroup() {
		for i, size := range []*int32{p.Tensor, p.Pipeline, p.Data} {
			add(size != nil, "--"+[]string{"tensor", "pipeline", "data"}[i]+"-parallel-size", strconv.Itoa(int(ptr.Deref(size, 0))))
		}
		add(p.Expert, "--enable-expert-parallel")
	}
	var modules []string
	for _, a := range w.Resolved.adapters() {
		modules = append(modules, podspec.Literal(a.module()))
	}
	add(len(modules) > 0, "--lora-modules", modules...)
	add(len(modules) > 0, "--enable-lora")
	return flags
}

// module is the adapter as a value of --lora-modules.
func (a adapter) module() string {
	if !strings.ContainsFunc(a.name, func(r rune) bool { return r == '=' || r == ',' || isShellSyntax(r) }) && a.name[0] != '-' {
		return a.name + "=" + a.MountPath
	}
	module, _ := json.Marshal(map[string]string{"name": a.name, "path": a.MountPath}) // strings always marshal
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
