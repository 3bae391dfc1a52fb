// Package extproc asks an endpoint picker which pod should get a request. It speaks Envoy's external
// processing protocol, as the Gateway API Inference Extension uses it.
package extproc

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

const (
	destinationHeader = "x-gateway-destination-endpoint"
	// chunkSize keeps each message far below the limit of gRPC.
	chunkSize = 60 << 10
	// idleTime is how long the connection to a picker is kept without a request.
	idleTime = 5 * time.Minute
)

// A Client is safe for concurrent use.
type Client struct {
	dial reverseproxy.Dialer

	mu          sync.Mutex
	connections map[netip.AddrPort]*connection
}

type connection struct {
	*grpc.ClientConn
	streams int
	used    time.Time
}

// NewClient returns one without connections.
func NewClient(dial reverseproxy.Dialer) *Client {
	return &Client{dial: dial, connections: map[netip.AddrPort]*connection{}}
}

func (c *Client) open(picker netip.AddrPort) (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for address, conn := range c.connections {
		if conn.streams == 0 && time.Since(conn.used) > idleTime {
			_ = conn.Close() // It is dropped either way.
			delete(c.connections, address)
		}
	}
	if c.connections[picker] == nil {
		// A picker may have made its certificate itself. It is known by its pod's address instead.
		secure := credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}) //nolint:gosec // See above.
		conn, err := grpc.NewClient("passthrough:///"+picker.String(), grpc.WithTransportCredentials(secure), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*chunkSize)),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return c.dial(ctx, "tcp", address) }))
		if err != nil {
			return nil, err
		}
		c.connections[picker] = &connection{ClientConn: conn}
	}
	c.connections[picker].streams++
	return c.connections[picker], nil
}

// A Choice is a picker's answer. The picker counts the request as running until Close.
type Choice struct {
	// Refusal is the status with which the picker turns the request away, or zero.
	Refusal int
	// Pods are in order of preference.
	Pods []netip.AddrPort
	// Header is for the pod, such as to name its prefill pod.
	Header http.Header
	// Body may have another model than the request's.
	Body  []byte
	Close func()
}

// Pick fails if the picker has not answered within timeout.
func (c *Client) Pick(ctx context.Context, picker netip.AddrPort, path string, body []byte, timeout time.Duration) (*Choice, error) {
	conn, err := c.open(picker)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	choice := &Choice{Header: http.Header{}, Close: func() {
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		conn.streams, conn.used = conn.streams-1, time.Now()
	}}
	defer time.AfterFunc(timeout, cancel).Stop()
	stream, err := extprocv3.NewExternalProcessorClient(conn).Process(ctx)
	if err == nil {
		// A picker may refuse before it has read all, so its answer says more than a failure to send.
		send(stream, path, body)
		err = choice.receive(stream, 2*len(body)+chunkSize)
	}
	if err != nil {
		choice.Close()
		return nil, fmt.Errorf("asking the picker at %s: %w", picker, err)
	}
	return choice, nil
}

func send(stream extprocv3.ExternalProcessor_ProcessClient, path string, body []byte) {
	headers := &corev3.HeaderMap{}
	for _, h := range [][2]string{{":method", http.MethodPost}, {":path", path}, {"content-type", "application/json"}, {"x-request-id", rand.Text()}} {
		headers.Headers = append(headers.Headers, &corev3.HeaderValue{Key: h[0], RawValue: []byte(h[1])})
	}
	err := stream.Send(&extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_RequestHeaders{RequestHeaders: &extprocv3.HttpHeaders{Headers: headers}}})
	for err == nil && len(body) > 0 {
		n := min(len(body), chunkSize)
		chunk := &extprocv3.HttpBody{Body: body[:n], EndOfStream: n == len(body)}
		body, err = body[n:], stream.Send(&extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_RequestBody{RequestBody: chunk}})
	}
}

// receive reads the answers up to the end of the body, which may have at most limit bytes.
func (c *Choice) receive(stream extprocv3.ExternalProcessor_ProcessClient, limit int) error {
	for size := 0; size <= limit; {
		answer, err := stream.Recv()
		if err != nil {
			return err
		}
		if refusal := answer.GetImmediateResponse(); refusal != nil {
			c.Refusal = min(max(int(refusal.GetStatus().GetCode()), http.StatusBadRequest), 599)
			return nil
		}
		size += proto.Size(answer) + 1
		for _, h := range answer.GetRequestHeaders().GetResponse().GetHeaderMutation().GetSetHeaders() {
			c.setHeader(strings.ToLower(h.GetHeader().GetKey()), cmp.Or(string(h.GetHeader().GetRawValue()), h.GetHeader().GetValue()))
		}
		part := answer.GetRequestBody().GetResponse().GetBodyMutation().GetStreamedResponse()
		if c.Body = append(c.Body, part.GetBody()...); part.GetEndOfStream() {
			return nil
		}
	}
	return errors.New("its answer is far larger than the request")
}

func (c *Choice) setHeader(name, value string) {
	if name == destinationHeader {
		for text := range strings.SplitSeq(value, ",") {
			if pod, err := netip.ParseAddrPort(strings.TrimSpace(text)); err == nil {
				c.Pods = append(c.Pods, pod)
			}
		}
	} else if strings.HasPrefix(name, "x-") && name != "x-request-id" {
		c.Header.Set(name, value)
	}
}
