package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// Transport sends each request to a pod's port, whatever host it names.
func (c *Cluster) Transport(pod *corev1.Pod, port int32) *http.Transport {
	return &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return c.Dial(ctx, pod, port) },
		// The pod's certificate is self-signed. The tunnel through the API server already proves which pod this is.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
}

// Dial connects to a pod's port through the API server, as kubectl port-forward does, but opens no
// port on this machine.
func (c *Cluster) Dial(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error) {
	session, err := c.upgrade(pod)
	if err != nil {
		return nil, fmt.Errorf("forwarding to pod %s: %w", pod.Name, err)
	}
	open := func(streamType string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, streamType)
		header.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(header)
	}
	defer context.AfterFunc(ctx, func() { session.Close() })()
	complaints, err := open(corev1.StreamTypeError)
	var data httpstream.Stream
	if err == nil {
		complaints.Close() // for writing
		data, err = open(corev1.StreamTypeData)
	}
	if err != nil {
		session.Close()
		return nil, fmt.Errorf("forwarding to port %d of pod %s: %w", port, pod.Name, err)
	}
	unused, _ := net.Pipe()
	t := &tunnel{Conn: unused, session: session, data: data, readError: sync.OnceValue(func() []byte {
		text, _ := io.ReadAll(complaints) // It ends with the connection.
		return text
	})}
	go t.readError() // If nobody read this stream, it would block the data stream.
	return t, nil
}

func (c *Cluster) upgrade(pod *corev1.Pod) (httpstream.Connection, error) {
	url := c.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.Config)
	if err != nil {
		return nil, err
	}
	session, _, err := portforward.NewFallbackDialerForStreaming(
		websocket, spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url),
		func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) },
	).Dial(portforward.PortForwardProtocolV1Name)
	return session, err
}

// A tunnel is one forwarded connection. It has no deadlines, since requests end by their context.
type tunnel struct {
	net.Conn
	session httpstream.Connection
	data    httpstream.Stream
	// readError waits for the kubelet's error message, such as that nothing listens on the port.
	readError func() []byte
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.data.Read(p)
	if err != nil {
		t.data.Close() // The kubelet answers once both directions have ended.
		if text := t.readError(); len(text) > 0 {
			err = fmt.Errorf("%s", text)
		}
	}
	return n, err
}

func (t *tunnel) Write(p []byte) (int, error) { return t.data.Write(p) }
func (t *tunnel) Close() error                { return t.session.Close() }
