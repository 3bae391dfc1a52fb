package demo

import (
	"cmp"
	_ "embed"
	"io"
	"net/url"
	"text/template"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/cluster"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

var (
	//go:embed next.txt
	nextText     string
	nextTemplate = template.Must(template.New("next").Funcs(template.FuncMap{"quote": shellescape.Quote}).Parse(nextText))
)

// suggest prints commands to paste. They leave KUBECONFIG alone, so the user's own kubectl still
// points where it did.
func suggest(out io.Writer, c *cluster.Cluster, service *v1beta1.InferenceService, key string) error {
	address, err := url.Parse(service.Status.URL)
	if err != nil {
		return err
	}
	kubectl, err := c.Kubectl()
	return nextTemplate.Execute(out, struct {
		Kubectl, Kubeconfig, Namespace, Name, Host string
		Model, Key                                 string
		HasKubectl                                 bool
		Gateway, LLMGateway                        kube.Endpoint
	}{
		Kubectl: cmp.Or(kubectl, "kubectl"), HasKubectl: err == nil, Kubeconfig: c.Kubeconfig(),
		Namespace: service.Namespace, Name: service.Name, Host: address.Host, Gateway: stack.Gateway,
		Model: chatModel, Key: key, LLMGateway: stack.LLMGateway,
	})
}
