// Package picker gives the endpoint picker its EndpointPickerConfig.
package picker

import (
	"cmp"
	_ "embed" // for the default configs
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// Tokenizer is the name of the container that turns prompts into tokens for the picker.
	Tokenizer = "tokenizer"
	// VersionAnnotation is on the pod, and holds the picker's version.
	VersionAnnotation = "app.kubernetes.io/version"
)

var (
	//go:embed default.yaml
	plainConfig string
	//go:embed prefill.yaml
	prefillConfig string

	textFlags = []string{"config-text", "configText"}
	fileFlags = []string{"config-file", "configFile"}
)

// ReasonInvalid is the reason of Configure's errors.
const ReasonInvalid = "SchedulerReconcileError"

// Options are what a service has that bears on its picker's config.
type Options struct {
	// Text is the config that the spec gives, if any.
	Text              string
	Prefill, Adapters bool
	// TokenizerURL is set if the service runs a tokenizer, which knows the model as Model.
	TokenizerURL, Model string
}

// Configure passes a config to the named container of pod. That is the given text if there is one,
// else what its command line has, else a default. It is rewritten for the picker's version.
func Configure(pod *corev1.PodTemplateSpec, container string, opts Options) error {
	picker := podspec.Container(pod.Spec.Containers, container)
	v := versionOf(pod, picker)
	text, isDefault := chooseText(picker, opts)
	c := parse(text)
	switch flag := removedFlag(picker, v); {
	case opts.TokenizerURL != "" && (c == nil || v.LessThan(v09)):
		return failure.Stall(ReasonInvalid, "router.scheduler.tokenizer needs a picker of version 0.9 or later, with its config in router.scheduler.config")
	case c == nil && flag != "":
		return failure.Stall(ReasonInvalid, "the picker no longer takes --%s; remove it, or put the config in router.scheduler.config so that Berth can move it there", flag)
	case c != nil:
		if isDefault && opts.Adapters {
			c.preferLoadedAdapters()
		}
		c.edit(pod, picker, v, opts)
		edited, _ := yaml.Marshal(c) // It came from YAML.
		text = string(edited)
	}
	if text != "" {
		picker.Args = append(picker.Args, "--config-text", text)
	}
	if v.AtLeast(v09) && len(c.list("plugins")) > 0 && !c.usesSidecar() {
		removeSidecar(&pod.Spec)
	}
	return nil
}

// chooseText takes the config off the command line. It returns nothing if that names a file.
func chooseText(picker *corev1.Container, opts Options) (text string, isDefault bool) {
	own, hasText := takeAnywhere(picker, textFlags...)
	switch {
	case opts.Text != "":
		takeAnywhere(picker, fileFlags...)
		return podspec.Literal(opts.Text), false
	case hasText || HasFlag(picker, fileFlags...):
		return own, false
	case opts.Prefill:
		return prefillConfig, true
	}
	return plainConfig, true
}

func (c config) edit(pod *corev1.PodTemplateSpec, picker *corev1.Container, v *version.Version, opts Options) {
	if v.AtLeast(v07) {
		c.liftTokenProcessor()
		c.upgrade(v)
		c.takeMetricFlags(picker, v)
	}
	if opts.TokenizerURL != "" {
		c.useWorkload(opts.TokenizerURL, podspec.Literal(opts.Model))
	} else if podspec.Container(pod.Spec.Containers, Tokenizer) != nil {
		c.useSidecar()
	}
}

// preferLoadedAdapters makes a pod that has a request's adapter loaded the first choice of each profile.
func (c config) preferLoadedAdapters() {
	scorer := map[string]any{"pluginRef": c.declare("lora-affinity-scorer").name(), "weight": 4}
	for _, profile := range c.list("schedulingProfiles") {
		first := slices.IndexFunc(profile.list("plugins"), func(p config) bool { return p["weight"] != nil })
		profile["plugins"] = slices.Insert(profile["plugins"].([]any), first, any(scorer))
	}
}

// versionOf trusts the tag of one of llm-d's own images first, since people change the image and forget the annotation.
func versionOf(pod *corev1.PodTemplateSpec, picker *corev1.Container) *version.Version {
	annotated, _ := version.ParseGeneric(pod.Annotations[VersionAnnotation])
	return cmp.Or(ImageVersion(picker.Image), annotated, version.MajorMinor(0, 0))
}

var llmdImage = regexp.MustCompile(`(?:^|/)llm-d-[a-z-]+:v(\d+\.\d+\.\d+)`)

// ImageVersion returns the version in the tag of an image of llm-d, or nil.
func ImageVersion(image string) *version.Version {
	match := llmdImage.FindStringSubmatch(image)
	if match == nil {
		return nil
	}
	v, _ := version.ParseGeneric(match[1]) // It is nil for numbers that are too large.
	return v
}

// flagAt returns the value that arg itself holds, if arg is one of the named flags.
func flagAt(arg string, names []string) (value string, hasValue, matches bool) {
	name, value, hasValue := strings.Cut(arg, "=")
	return value, hasValue, strings.HasPrefix(name, "-") && slices.Contains(names, strings.TrimLeft(name, "-"))
}

// HasFlag reports whether c's command line has any of the named flags.
func HasFlag(c *corev1.Container, names ...string) bool {
	return slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool {
		_, _, matches := flagAt(arg, names)
		return matches
	})
}

// takeFlag removes the named flags from args, and returns the last value.
func takeFlag(args *[]string, names ...string) (value string, found bool) {
	var kept []string
	for i := 0; i < len(*args); i++ {
		own, hasValue, matches := flagAt((*args)[i], names)
		switch {
		case !matches:
			kept = append(kept, (*args)[i])
		case hasValue:
			value, found = own, true
		case i+1 < len(*args):
			i++
			value, found = (*args)[i], true
		}
	}
	*args = kept
	return value, found
}
