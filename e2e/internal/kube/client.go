// Package kube is the client that the demo and the tests use: it applies manifests, waits for
// workloads, reaches Services and explains failures.
package kube

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
)

// Client talks to one cluster.
type Client struct {
	client.WithWatch
	config    *rest.Config
	clientset kubernetes.Interface
}

// Connect uses the given kubeconfig file, and never the user's own or the pod's account.
func Connect(kubeconfig string) (*Client, error) {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", kubeconfig, err)
	}
	config.QPS = -1 // The API server's own flow control is enough.
	config.WarningHandler = rest.NoWarnings{}
	log.SetLogger(logr.Discard()) // Left unset, controller-runtime prints a stack trace.

	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, gatewayv1.Install,
		v1alpha1.AddToScheme, v1alpha2.AddToScheme, v1beta1.AddToScheme, berthv1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{WithWatch: c, config: config, clientset: clientset}, nil
}

// Ready returns nil if the API server says that it is ready.
func (c *Client) Ready(ctx context.Context) error {
	return c.clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
}
