package router

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/base/authz"
)

// A Guard admits callers whose Kubernetes token may get the graph.
type Guard struct{ tokens *authz.Guard }

// NewGuard returns the guard of one graph. The API server's certificate must come from authority.
func NewGuard(apiServer string, authority []byte, namespace, name string) (*Guard, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, errors.New("the cluster's authority is not a PEM certificate")
	}
	if namespace == "" || name == "" {
		return nil, errors.New("set --inferencegraph-name and POD_NAMESPACE")
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	return &Guard{authz.NewGuard(client, apiServer, authz.Right{
		Group: serving.GroupName, Resource: "inferencegraphs", Namespace: namespace, Name: name, Title: "this InferenceGraph",
	})}, nil
}

func (g *Guard) check(r *http.Request) *fault {
	if refusal := g.tokens.Check(r); refusal != nil {
		return &fault{status: refusal.Status, cause: refusal.Cause}
	}
	return nil
}
