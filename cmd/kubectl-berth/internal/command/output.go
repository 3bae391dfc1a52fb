package command

import (
	"encoding/json"
	"errors"

	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// A format is the value of -o. The empty one is for people.
type format string

const (
	asJSON format = "json"
	asYAML format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != asJSON && *f != asYAML {
		return errors.New("use json or yaml")
	}
	return nil
}

// show prints value in the chosen format, or else has forPeople print it.
func (s *session) show(value any, forPeople func(terminal.Writer)) {
	switch s.format {
	case asJSON:
		encoder := json.NewEncoder(s.out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // Reports are plain data.
	case asYAML:
		text, _ := yaml.Marshal(value)
		s.out.Data(string(text))
	default:
		forPeople(s.out)
	}
}

func (s *session) warn(warnings ...string) {
	for _, warning := range warnings {
		s.err.Join(s.err.Paint(terminal.Yellow, "Warning: "), s.err.Paint(terminal.Plain, warning))
	}
}

// nothing says, as kubectl get does, that a list is empty.
func (s *session) nothing(what, namespace string) {
	if namespace != "" {
		what += " in namespace " + namespace
	}
	s.err.Line(terminal.Plain, "%s.", what)
}

// verdict turns a command's answer into its exit code.
func verdict(yes bool) error {
	if yes {
		return nil
	}
	return errNo
}
