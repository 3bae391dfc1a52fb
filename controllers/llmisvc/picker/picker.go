// Package picker gives the endpoint picker its EndpointPickerConfig.
package picker

import (
	_ "embed" // for the default configs
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/internal/operator/decode"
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

// Configure passes a config to picker, a container of pod. That is the given text if there is one,
// else what its command line has, else the default for a service with or without prefill pods.
func Configure(pod *corev1.PodTemplateSpec, picker *corev1.Container, text string, prefill bool) {
	own, hasText := takeFlag(&picker.Args, textFlags...)
	switch {
	case text != "":
		takeFlag(&picker.Args, fileFlags...)
		text = podspec.Literal(text)
	case hasText:
		text = own
	case HasFlag(picker, slices.Concat(textFlags, fileFlags)...):
		return
	case prefill:
		text = prefillConfig
	default:
		text = plainConfig
	}
	if c := (config{}); decode.YAML(text, &c) == nil && c != nil {
		if podspec.Container(pod.Spec.Containers, Tokenizer) != nil {
			c.useTokenizer()
		}
		if v, err := version.ParseSemantic(pod.Annotations[VersionAnnotation]); err == nil && v.AtLeast(version.MustParseSemantic("0.7.0")) {
			c.upgrade(&picker.Args)
		}
		if edited, err := yaml.Marshal(c); err == nil {
			text = string(edited)
		}
	}
	picker.Args = append(picker.Args, "--config-text", text)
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
