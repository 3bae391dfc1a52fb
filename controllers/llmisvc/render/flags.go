package render

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

var flagName = regexp.MustCompile(`--[a-z][a-z-]*`)

// A flagList collects those flags that a command line lacks.
type flagList struct {
	given []string
	args  []string
}

func (f *flagList) add(wanted bool, flag string, values ...string) {
	if name, _, _ := strings.Cut(flag, "="); wanted && !slices.Contains(f.given, name) {
		f.args = append(append(f.args, flag), values...)
	}
}

// addFlags gives vLLM the flags that follow from the spec. The owner's own come later, and so win.
func (w *Workload) addFlags(c *corev1.Container) {
	first := flagList{given: flagName.FindAllString(rules.VLLMLine(c), -1)}
	last := first
	w.parallelismFlags(&first)
	w.Resolved.adapterFlags(&first)
	if kv := w.Spec.KVCacheOffloading; kv != nil {
		first.add(!kv.CPU.IsZero(), "--kv-transfer-config", compose.KVTransferConfig(kv))
	}
	if endpoint := w.Resolved.tracesEndpoint(); endpoint != "" {
		last.add(true, "--otlp-traces-endpoint", podspec.Literal(endpoint))
		last.add(true, "--collect-detailed-traces", "all")
	}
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
	c.Args = slices.Concat(c.Args[:at], first.args, c.Args[at:], last.args)
}

// parallelismFlags is for one pod. The presets of groups have their own.
func (w *Workload) parallelismFlags(flags *flagList) {
	if p := ptr.Deref(w.Spec.Parallelism, v1alpha2.ParallelismSpec{}); !w.IsGroup() {
		for i, size := range []*int32{p.Tensor, p.Pipeline, p.Data} {
			flags.add(size != nil, "--"+[]string{"tensor", "pipeline", "data"}[i]+"-parallel-size", strconv.Itoa(int(ptr.Deref(size, 0))))
		}
		flags.add(p.Expert, "--enable-expert-parallel")
	}
}

// adapterFlags serves each adapter under both of its names. The limits also hold for adapters that are loaded later.
func (res *Resolved) adapterFlags(flags *flagList) {
	limits := ptr.Deref(res.Spec.Model.LoRA, v1alpha2.LoRASpec{}).LoRALimits
	var modules []string
	for _, a := range res.adapters() {
		modules = append(modules, podspec.Literal(a.module(a.name)), podspec.Literal(a.module(res.qualified(a.name))))
	}
	flags.add(len(modules) > 0, "--lora-modules", modules...)
	flags.add(len(modules) > 0 || limits != v1alpha2.LoRALimits{}, "--enable-lora")
	for i, limit := range []*int32{limits.MaxRank, limits.MaxAdapters, limits.MaxCPUAdapters} {
		flags.add(limit != nil, fmt.Sprintf("--max-%s=%d", []string{"lora-rank", "loras", "cpu-loras"}[i], ptr.Deref(limit, 0)))
	}
}

// module is the adapter as a value of --lora-modules, under the given name.
func (a adapter) module(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r == '=' || r == ',' || isShellSyntax(r) }) && name[0] != '-' {
		return name + "=" + a.MountPath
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
