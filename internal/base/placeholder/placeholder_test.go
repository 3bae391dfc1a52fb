package placeholder_test

import (
	"fmt"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/testing/property"
)

var values = placeholder.Values{
	Name: "m", Namespace: "ns",
	Labels:      map[string]string{"team": "a&b", "example.com/tier": "gold"},
	Annotations: map[string]string{"nested": "{{.Name}}", "big": strings.Repeat("x", 100<<10)},
}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"{{.Name}}.{{ .Namespace }}":                   "m.ns",
		"{{.Labels.team}}[{{.Labels.absent}}]":         "a&b[]",
		"{{.Annotations.nested}}":                      "{{.Name}}",
		`{{index .Labels "example.com/tier"}}`:         "gold",
		`{{or .Labels.absent "none" | printf "%.2s"}}`: "no",
		`{{if eq .Name "m"}}yes{{else}}no{{end}}`:      "yes",
	} {
		got, err := new(placeholder.Budget).Expand(text, values)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
}

func TestExpandRefusesWhatCouldRunAway(t *testing.T) {
	for text, want := range map[string]string{
		"{{.Title}}": "Title",
		"{{if true}}{{range 99999999999}}{{end}}{{end}}":        "not allowed",
		`{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`: "not allowed",
		"{{(js (js .Name))}}":                                   "function js is not allowed",
		`{{printf "%999999d" 1}}`:                               "at most",
		`{{printf "%s%s" .Annotations.big .Annotations.big}}`:   "at most",
		"{{.Annotations.big}}{{.Annotations.big}}":              "at most",
	} {
		_, err := new(placeholder.Budget).Expand(text, values)
		assert.ErrorContains(t, err, want, text)
	}
	_, err := new(placeholder.Budget).ExpandPlain(strings.Repeat("{{.Annotations.big}}", 1000), values)
	assert.ErrorContains(t, err, "at most")
}

func TestExpandPlainLeavesOtherBracesAlone(t *testing.T) {
	pieces := rapid.SliceOf(rapid.SampledFrom([]string{"{{ message['content'] }}", "{% if x %}", "{{- bos_token }}", "{{ ", " }}", "{{ .Other }}", "<|im_end|>\n"}))
	property.Check(t, func(t *rapid.T) {
		before, after := strings.Join(pieces.Draw(t, "before"), ""), strings.Join(pieces.Draw(t, "after"), "")
		got, err := new(placeholder.Budget).ExpandPlain(before+"{{ .Name }}"+after, values)
		require.NoError(t, err)
		require.Equal(t, before+"m"+after, got)
	})
}

func TestExpandAgreesWithTheStandardLibrary(t *testing.T) {
	atom := rapid.SampledFrom([]string{".Name", "$.Namespace", ".Labels.team", ".Labels.absent", `"m"`, `""`, `(index .Labels "example.com/tier")`})
	text := rapid.Custom(func(t *rapid.T) string {
		form := rapid.SampledFrom([]string{
			"a {{@}} b", "x {{- @ -}} y", "{{or @ @}}", "{{and @ @ @}}", "{{eq @ @ @}}", `{{@ | printf "%s-%.1s" @}}`, "{{/* note */}}",
			"{{if ne @ @}}{{@}}{{else if not @}}none{{else}}other{{end}}", "{{with @}}<{{.}}{{$.Name}}>{{else}}{{@}}{{end}}", "{{with .Labels}}{{.team}}{{end}}",
		}).Draw(t, "form")
		for strings.Contains(form, "@") {
			form = strings.Replace(form, "@", atom.Draw(t, "atom"), 1)
		}
		return form
	})
	property.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOf(text).Draw(t, "template"), "")
		var want strings.Builder
		require.NoError(t, template.Must(template.New("").Option("missingkey=zero").Parse(source+".")).Execute(&want, values))
		got, err := new(placeholder.Budget).Expand(source+".", values)
		require.NoError(t, err)
		require.Equal(t, want.String(), got)
	})
}

type sample struct {
	placeholder.Values
	Count, Unset *int32
	Items        []string
	Next         *sample
}

func TestExpandFullAgreesWithTheStandardLibrary(t *testing.T) {
	data := sample{Values: values, Count: new(int32(0)), Items: []string{"a", "b"}, Next: &sample{Count: new(int32(7))}}
	forms := rapid.SliceOf(rapid.SampledFrom([]string{
		"{{.Count}}", "{{or .Unset 5}}", "{{or .Count 5}}", "{{if .Count}}set{{end}}", "{{with .Next}}{{.Count}}{{$.Name}}{{end}}",
		"{{range .Items}}<{{.}}>{{end}}", "{{range $i, $item := .Items}}{{$i}}={{$item}} {{end}}", "{{range $v := .Labels}}{{$v}}{{end}}",
		"{{range .Next.Items}}x{{else}}none{{end}}", "{{$n := len .Items}}{{if gt $n 1}}{{$n}}{{end}}", "{{index .Items 1}}", "{{le 2 1}}",
		"{{$n := 1}}{{if true}}{{$n := 2}}{{$n}}{{end}}{{$n}}", "{{Join .Name `-x`}}", " {{- .Values.Name -}} ",
	}))
	join := func(a, b string) string { return a + b }
	property.Check(t, func(t *rapid.T) {
		source := strings.Join(forms.Draw(t, "template"), " ") + "."
		var want strings.Builder
		require.NoError(t, template.Must(template.New("").Funcs(template.FuncMap{"Join": join}).Parse(source)).Execute(&want, data))
		got, err := new(placeholder.Budget).ExpandFull(source, data, placeholder.Functions{"Join": {Args: 2, Call: func(args []any) (string, error) {
			return join(args[0].(string), args[1].(string)), nil
		}}})
		require.NoError(t, err)
		require.Equal(t, want.String(), got)
	})
}

func TestExpandFullRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"{{range 99999999999}}{{end}}":                                          "need a list",
		strings.Repeat("{{range $.Items}}", 40) + strings.Repeat("{{end}}", 40): "at most",
		"{{.Labels.absent}}":                                                    "no key absent",
		"{{.Next.Next.Cont}}":                                                   "no field Cont",
		"{{.}}":                                                                 "a group of fields",
		"{{.Name.First}}":                                                       "no field First",
	} {
		_, err := new(placeholder.Budget).ExpandFull(text, sample{Items: []string{"a", "b"}}, nil)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestTemplatesShareOneBudget(t *testing.T) {
	data := sample{Values: values, Items: make([]string, 100)}
	for name, c := range map[string]struct{ text, want string }{
		"output":      {"{{.Annotations.big}}", "1048576 bytes together"},
		"loops":       {"{{range .Items}}{{range $.Items}}{{end}}{{end}}", "steps together"},
		"comparisons": {"{{if eq .Annotations.big .Annotations.big}}{{end}}", "steps together"},
		"formats":     {`{{$x := printf "%.1[1]s%.1[1]s" .Annotations.big}}`, "steps together"},
		"keys":        {"{{index .Labels .Annotations.big}}", "steps together"},
		"parsing":     {"{{if false}}" + strings.Repeat("{{.Name}}", 10_000) + "{{end}}", "steps together"},
	} {
		var budget placeholder.Budget
		_, err := budget.ExpandFull(c.text, data, nil)
		require.NoError(t, err, "%s: one such template is within the budget", name)
		for i := 0; i < 20 && err == nil; i++ {
			_, err = budget.ExpandFull(c.text, data, nil)
		}
		assert.ErrorContains(t, err, c.want, name)
	}
}

// FuzzExpand checks that no template panics, passes the size limit, or gives two results.
func FuzzExpand(f *testing.F) {
	for _, seed := range []string{
		"{{.Name}}.{{ .Namespace }}", `{{index .Labels "example.com/tier"}}`, `{{or .Labels.absent "none" | printf "%.2s"}}`,
		"{{range $i, $item := .Items}}{{$i}}={{$item}} {{else}}none{{end}}", "{{with .Next}}{{.Count}}{{$.Name}}{{end}}",
		"{{$n := len .Items}}{{if gt $n 1}}{{Join .Name `-x`}}{{end}}", "{{range .Annotations}}{{if eq . $.Name}}{{.}}{{end}}{{end}}",
		"{{ message['content'] }} {{.Labels.team}}",
	} {
		f.Add(seed)
	}
	data := sample{Values: values, Count: new(int32(0)), Items: []string{"a", "b"}, Next: &sample{Count: new(int32(7))}}
	functions := placeholder.Functions{"Join": {Args: 2, Call: func(args []any) (string, error) { return fmt.Sprint(args...), nil }}}
	f.Fuzz(func(t *testing.T, text string) {
		for _, expand := range []func() (string, error){
			func() (string, error) { return new(placeholder.Budget).Expand(text, values) },
			func() (string, error) { return new(placeholder.Budget).ExpandPlain(text, values) },
			func() (string, error) { return new(placeholder.Budget).ExpandFull(text, data, functions) },
		} {
			got, err := expand()
			if err != nil {
				continue
			}
			require.LessOrEqual(t, len(got), len(text)+128<<10)
			again, err := expand()
			require.NoError(t, err)
			require.Equal(t, got, again)
			if !strings.Contains(text, "{{") {
				require.Equal(t, text, got)
			}
		}
	})
}
