// Package demo takes a machine from nothing to a prediction and a chat reply from real pods.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/iris"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/cluster"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

const (
	namespace   = "berth-demo"
	serviceName = "iris"
)

//go:embed iris.yaml
var serviceManifest string

// Run leaves the cluster up when it succeeds. When it fails or is interrupted, it removes a cluster
// that it started itself.
func Run(ctx context.Context, c *cluster.Cluster, out io.Writer) error {
	existed := c.Exists()
	err := run(ctx, c, out)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // Whatever broke, it broke because of this.
	}
	switch {
	case err == nil || !c.Exists():
		return err
	case existed || cluster.Keep():
		return fmt.Errorf("%w\nThe cluster is still there; `make demo-down` removes it", err)
	default:
		return errors.Join(err, c.Down(ctx))
	}
}

func run(ctx context.Context, c *cluster.Cluster, out io.Writer) error {
	s, err := stack.Start(ctx, c, out)
	if err != nil {
		return err
	}
	return On(ctx, s, out, c.Source.Path(ShellFile))
}

// On runs the demo on a stack that has Berth, and writes a shell's settings for it to shellFile.
func On(ctx context.Context, s *stack.Stack, out io.Writer, shellFile string) error {
	// The user could not add these later, since their images are in no registry.
	for _, chart := range []string{stack.ActivatorRelease, stack.LLMGatewayRelease} {
		if err := s.Ensure(ctx, chart, func(ctx context.Context) error { return s.InstallComponent(ctx, chart) }); err != nil {
			return err
		}
	}
	s.Cluster.Report("Training a model on Fisher's iris data, and uploading it to %s", stack.S3URI(serviceName))
	quiz, err := iris.NewQuiz()
	if err != nil {
		return err
	}
	if err := upload(ctx, s, quiz.Model); err != nil {
		return err
	}
	service, err := serve(ctx, s, out)
	if err == nil {
		err = ask(ctx, s, service, quiz, out)
	}
	var key string
	if err == nil {
		key, err = chat(ctx, s, out)
	}
	if err != nil {
		if ctx.Err() == nil {
			s.Diagnose(ctx, out, stack.BerthNamespace, namespace)
		}
		return err
	}
	if err := writeShellFile(ctx, s.Cluster, shellFile); err != nil {
		return err
	}
	return suggest(out, service, key)
}

// upload stores the model, and the two later versions that the first tutorial rolls out. One has two species mixed up.
func upload(ctx context.Context, s *stack.Stack, model []byte) error {
	mixedUp := strings.NewReplacer("setosa", "virginica", "virginica", "setosa").Replace(string(model))
	for folder, content := range map[string][]byte{serviceName: model, serviceName + "-v2": model, serviceName + "-mislabelled": []byte(mixedUp)} {
		if err := s.Upload(ctx, folder+"/"+softmax.FileName, content); err != nil {
			return err
		}
	}
	return nil
}

func serve(ctx context.Context, s *stack.Stack, out io.Writer) (*v1beta1.InferenceService, error) {
	if err := s.PrepareNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	objects, err := kube.Render(serviceManifest, struct{ Name, Namespace, Account, URI string }{
		serviceName, namespace, stack.ModelAccount, stack.S3URI(serviceName),
	})
	if err != nil {
		return nil, err
	}
	s.Cluster.Report("Applying this, and waiting for it to be Ready:")
	text, err := yaml.Marshal(objects[0])
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(out, "\n%s\n", text)
	if err := s.ApplyObjects(ctx, objects); err != nil {
		return nil, err
	}
	service := &v1beta1.InferenceService{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: serviceName}}
	return service, s.WaitUntilReady(ctx, service)
}

func ask(ctx context.Context, s *stack.Stack, service *v1beta1.InferenceService, quiz iris.Quiz, out io.Writer) error {
	s.Cluster.Report("Asking %s, through Traefik, about flowers that it was not trained on:", service.Status.URL)
	species, err := stack.Predict(ctx, s, service, quiz.Flowers)
	if err != nil {
		return err
	}
	if !slices.Equal(species, quiz.Species) {
		return fmt.Errorf("the model answered %q, but the flowers are %q", species, quiz.Species)
	}
	fmt.Fprintln(out)
	for i, flower := range quiz.Flowers {
		fmt.Fprintf(out, "  %.1f cm -> %s\n", flower, species[i])
	}
	fmt.Fprint(out, "\nThose are the right species.\n\n")
	return nil
}
