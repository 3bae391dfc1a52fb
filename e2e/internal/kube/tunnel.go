package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Endpoint is a port of the pods behind a Service.
type Endpoint struct {
	Namespace, Service string
	PodPort            int
}

// HTTPClient sends every request to the endpoint, whatever host its URL names. It goes through the
// API server as `kubectl port-forward` does, which works with any cluster.
func (c *Client) HTTPClient(to Endpoint) *http.Client {
	return &http.Client{
		Timeout: 30 * time.Second,
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx, to) },
		},
	}
}

// PodClient sends every request to one pod. It keeps its connections, and sets no time limit.
func (c *Client) PodClient(pod corev1.Pod, port int) *http.Client {
	return &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 8,
		// Servers close a connection that was never used after 10 s, and a tunnel passes that on a second late.
		IdleConnTimeout: 5 * time.Second,
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dialPod(ctx, &pod, port) },
	}}
}

// tunnel is a connection with a port-forward of its own, so that one failure or a replaced pod
// breaks no later request.
type tunnel struct {
	net.Conn
	stop context.CancelFunc
}

func (t tunnel) Close() error {
	t.stop()
	return t.Conn.Close()
}

func (c *Client) dial(ctx context.Context, to Endpoint) (net.Conn, error) {
	pod, err := c.readyPod(ctx, to)
	if err != nil {
		return nil, err
	}
	return c.dialPod(ctx, pod, to.PodPort)
}

func (c *Client) dialPod(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	// The forwarder would log each connection that its client closes.
	lifetime, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	address, err := c.forward(lifetime, pod, port)
	var conn net.Conn
	if err == nil {
		conn, err = (&net.Dialer{}).DialContext(ctx, "tcp", address)
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("forwarding to port %d of pod %s: %w", port, pod.Name, err)
	}
	return tunnel{Conn: conn, stop: stop}, nil
}

// forward returns a loopback address that leads to the pod's port until ctx ends.
func (c *Client) forward(ctx context.Context, pod *corev1.Pod, port int) (string, error) {
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return "", err
	}
	url := c.clientset.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	dialer := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer,
		[]string{"127.0.0.1"}, []string{fmt.Sprintf("0:%d", port)}, ready, io.Discard, io.Discard)
	if err != nil {
		return "", err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case err := <-ended:
		return "", cmp.Or(err, errors.New("the forwarder stopped"))
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("127.0.0.1:%d", ports[0].Local), nil
}

func (c *Client) readyPod(ctx context.Context, behind Endpoint) (*corev1.Pod, error) {
	var service corev1.Service
	if err := c.Get(ctx, client.ObjectKey{Namespace: behind.Namespace, Name: behind.Service}, &service); err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector)); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(pods.Items, PodReady)
	if i < 0 {
		return nil, fmt.Errorf("no pod of Service %s/%s is ready", service.Namespace, service.Name)
	}
	return &pods.Items[i], nil
}
