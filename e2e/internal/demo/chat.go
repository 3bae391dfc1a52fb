package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/internal/contract/apikey"
)

const (
	chatModel = "tiny"
	question  = "Who is there?"
	// answer is all that the model can say.
	answer = "Hello from a tiny model behind the gateway"
)

// chat serves a language model, asks it through the gateway, and returns the key that it used.
func chat(ctx context.Context, s *stack.Stack, out io.Writer) (key string, _ error) {
	s.Cluster.Report("Serving a language model that knows one sentence with llama.cpp, and making a key for it")
	image, err := s.LoadThirdParty(ctx, stack.LlamaCpp)
	if err != nil {
		return "", err
	}
	service, err := s.LlamaService(ctx, metav1.ObjectMeta{Namespace: namespace, Name: chatModel}, image, chatModel, strings.Fields(answer)...)
	if err != nil {
		return "", err
	}
	stored := &berthv1alpha1.APIKey{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "demo"}}
	stored.SetGroupVersionKind(berthv1alpha1.GroupVersion.WithKind("APIKey"))
	key = apikey.New(client.ObjectKeyFromObject(stored))
	stored.Spec.Hash = apikey.Hash(key)
	if err := apply(ctx, s, service, stored); err != nil {
		return "", err
	}
	if err := s.WaitUntilReady(ctx, service); err != nil {
		return "", err
	}

	s.Cluster.Report("Asking the model %s, through the gateway for language models:", chatModel)
	return key, poll.Until(ctx, kube.Patience, "a chat reply", func(ctx context.Context) error {
		reply, err := complete(ctx, s, key)
		if err == nil {
			fmt.Fprintf(out, "\n  %s -> %s\n", question, reply)
		}
		return err
	})
}

func apply(ctx context.Context, s *stack.Stack, objects ...client.Object) error {
	var all []*unstructured.Unstructured
	for _, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		delete(fields, "status")
		all = append(all, &unstructured.Unstructured{Object: fields})
	}
	return s.ApplyObjects(ctx, all)
}

func complete(ctx context.Context, s *stack.Stack, key string) (string, error) {
	type completion struct {
		Choices []struct{ Message struct{ Content string } }
	}
	gateway := s.HTTPClient(stack.LLMGateway)
	gateway.Transport = bearer{key, gateway.Transport}
	reply, err := jsonhttp.Post[completion](ctx, gateway, "http://"+stack.LLMGateway.Service+"/v1/chat/completions",
		map[string]any{"model": chatModel, "messages": []map[string]string{{"role": "user", "content": question}}})
	if err != nil {
		return "", err
	}
	if len(reply.Choices) != 1 || strings.TrimSpace(reply.Choices[0].Message.Content) != answer {
		return "", fmt.Errorf("the model answered %+v", reply)
	}
	return strings.TrimSpace(reply.Choices[0].Message.Content), nil
}

// bearer adds a key to each request.
type bearer struct {
	key  string
	next http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.key)
	return b.next.RoundTrip(r)
}
