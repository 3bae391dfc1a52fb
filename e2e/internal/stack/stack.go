// Package stack installs Berth from its charts, together with what a model needs around it: Traefik
// to route requests, and SeaweedFS to hold files.
package stack

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/e2e/internal/cluster"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/kube"
)

const (
	// BerthNamespace holds the manager and its settings.
	BerthNamespace = "kserve"
	// SupportNamespace holds Traefik and SeaweedFS.
	SupportNamespace = "berth-dev"
)

//go:embed manifests/namespace.yaml
var namespaceManifest string

// Stack is a running cluster and what is installed in it.
type Stack struct {
	*kube.Client
	Cluster *cluster.Cluster

	// Arch is the nodes' processor, as in GOARCH.
	Arch        string
	serverImage string
	credentials credentials
	// ensured and loaded have a memoized function for each name of Ensure, and each image that is loaded.
	ensured, loaded sync.Map
}

// Start brings the cluster up and installs everything, or updates what an earlier run installed.
// If the installation fails, it writes the state of the pods to diagnostics.
func Start(ctx context.Context, c *cluster.Cluster, diagnostics io.Writer) (*Stack, error) {
	return StartWith(ctx, c, diagnostics, (*Stack).EnsureBerth)
}

// StartWith is Start with another step in place of Berth's installation.
func StartWith(ctx context.Context, c *cluster.Cluster, diagnostics io.Writer, step func(*Stack, context.Context) error) (*Stack, error) {
	if err := c.Up(ctx); err != nil {
		return nil, err
	}
	client, err := kube.Connect(c.Kubeconfig())
	if err != nil {
		return nil, err
	}
	s := &Stack{Client: client, Cluster: c}
	if s.Arch, err = s.nodeArchitecture(ctx); err != nil {
		return nil, err
	}
	if err := s.install(ctx, step); err != nil {
		if ctx.Err() == nil {
			s.Diagnose(ctx, diagnostics, BerthNamespace, SupportNamespace)
		}
		return nil, err
	}
	return s, nil
}

func (s *Stack) install(ctx context.Context, step func(*Stack, context.Context) error) error {
	for _, namespace := range []string{BerthNamespace, SupportNamespace} {
		if err := s.ApplyManifest(ctx, namespaceManifest, namespace); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range []func(*Stack, context.Context) error{step, (*Stack).installTraefik, (*Stack).installSeaweedFS, (*Stack).loadExampleServer} {
		group.Go(func() error { return part(s, ctx) })
	}
	return group.Wait()
}

// Ensure runs install once for all callers with the same name, and again after Uninstall.
func (s *Stack) Ensure(ctx context.Context, name string, install func(context.Context) error) error {
	once, _ := s.ensured.LoadOrStore(name, sync.OnceValue(func() error { return install(ctx) }))
	return once.(func() error)()
}

func (s *Stack) loadExampleServer(ctx context.Context) error {
	tag, err := s.LoadProgram(ctx, image.ExampleServer)
	s.serverImage = tag.String()
	return err
}

func (s *Stack) nodeArchitecture(ctx context.Context) (string, error) {
	var nodes corev1.NodeList
	if err := s.List(ctx, &nodes); err != nil {
		return "", err
	}
	if len(nodes.Items) == 0 {
		return "", errors.New("the cluster has no nodes")
	}
	arch := nodes.Items[0].Status.NodeInfo.Architecture
	for _, node := range nodes.Items {
		if other := node.Status.NodeInfo.Architecture; other != arch {
			return "", fmt.Errorf("the cluster has both %s and %s nodes: use one with a single architecture", arch, other)
		}
	}
	return arch, nil
}
