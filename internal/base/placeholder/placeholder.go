// Package placeholder fills in the Go templates that runtimes, configs and settings contain.
//
// It runs a subset of the language itself, for two reasons. Templates are user input, and this
// subset cannot run or grow without bound. And linking text/template's executor stops the linker
// from dropping unused methods, which makes a manager a third larger.
package placeholder

import (
	"regexp"
	"strings"
	"text/template/parse"
)

// Values are what a template may refer to.
type Values struct {
	Name, Namespace     string
	Labels, Annotations map[string]string
	IngressDomain       string
}

// Expand runs text as a Go template. A missing label or annotation is empty, and values are
// inserted as they are.
func (b *Budget) Expand(text string, values Values) (string, error) {
	return (&evaluation{budget: b}).run(text, values)
}

// ExpandFull runs text as a Go template over the exported fields of data. Beside what Expand
// allows, it may use range and variables, and a missing key is an error.
func (b *Budget) ExpandFull(text string, data any, functions Functions) (string, error) {
	return (&evaluation{budget: b, full: true, functions: functions}).run(text, data)
}

func (e *evaluation) run(text string, data any) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if len(text) > maxSize {
		return "", errTooLarge
	}
	if err := e.budget.read(len(text)); err != nil {
		return "", err
	}
	tree := parse.New("")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", map[string]*parse.Tree{}); err != nil {
		return "", err
	}
	e.variables = []variable{{"$", data}}
	if err := e.list(tree.Root, data); err != nil {
		return "", err
	}
	return e.out.String(), e.budget.produce(e.out.Len())
}

var plain = regexp.MustCompile(`\{\{\s*\.(Name|Namespace|(?:Labels|Annotations)\.\w+)\s*\}\}|\{\{\s*index \.(?:Labels|Annotations) "[\w./-]+"\s*\}\}`)

// ExpandPlain replaces only references to the four metadata fields. Any other braces stay text,
// so a chat template passes through unharmed.
func (b *Budget) ExpandPlain(text string, values Values) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	var failed error
	size := 0
	text = plain.ReplaceAllStringFunc(text, func(reference string) (value string) {
		if failed == nil {
			value, failed = b.Expand(reference, values)
		}
		if size += len(value); failed == nil && size > maxSize {
			failed = errTooLarge
		}
		return value
	})
	return text, failed
}
