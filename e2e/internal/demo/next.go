package demo

import (
	_ "embed"
	"io"
	"net/url"
	"text/template"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

var (
	//go:embed next.txt
	nextText     string
	nextTemplate = template.Must(template.New("next").Funcs(template.FuncMap{"quote": shellescape.Quote}).Parse(nextText))
)

// suggest prints commands to paste.
func suggest(out io.Writer, service *v1beta1.InferenceService, key string) error {
	address, err := url.Parse(service.Status.URL)
	if err != nil {
		return err
	}
	return nextTemplate.Execute(out, struct {
		ShellFile, Namespace, Name, Host, Model, Key string
		Gateway, LLMGateway                          kube.Endpoint
	}{ShellFile, service.Namespace, service.Name, address.Host, chatModel, key, stack.Gateway, stack.LLMGateway})
}
