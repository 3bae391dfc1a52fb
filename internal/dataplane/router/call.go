package router

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// smallReply is the size up to which the last reply is read before it is sent on, so that a failure
// in it still gets its own status.
const smallReply = 64 << 10

const maxRedirects = 2

var errTimeout = errors.New("timed out")

// A caller posts to the services of a graph.
type caller struct {
	client   *http.Client
	timeouts Timeouts
	maxBody  int64
	inMesh   func() bool
}

func newCaller(timeouts Timeouts, maxBody int64, meshAdmin string) *caller {
	return &caller{
		timeouts: timeouts, maxBody: maxBody,
		inMesh: sync.OnceValue(func() bool { return meshAdmin != "" && answers(meshAdmin) }),
		client: &http.Client{CheckRedirect: keepsRequest, Transport: httpbody.SendOnce{RoundTripper: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: 1024,
			IdleConnTimeout:     httpbody.IdleTime,
			DisableCompression:  true,
		}}},
	}
}

func answers(url string) bool {
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(url)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// call posts input to the step's service. If last is set, a long reply is left as a stream.
func (c *caller) call(ctx context.Context, r *run, s *step, input []byte, last bool) reply {
	if s.invalid != nil {
		return c.explain(ctx, s, s.invalid, 0).reply()
	}
	limit := min(c.timeouts.Step, time.Until(r.deadline))
	ctx, cancel := context.WithCancelCause(ctx)
	body := &stream{cancel: cancel, step: s, silence: min(c.timeouts.Step, c.timeouts.Write)}
	body.timer = time.AfterFunc(limit, func() { cancel(errTimeout) })

	req := c.newRequest(ctx, s.url, r.header, input)
	req.Close = s.renews()
	resp, err := c.client.Do(req) //nolint:bodyclose // The stream closes it.
	if err != nil {
		defer body.Close()
		return c.explain(ctx, s, err, limit).reply()
	}
	body.source, body.length = resp.Body, resp.ContentLength
	out := reply{status: resp.StatusCode, contentType: resp.Header.Get("Content-Type")}
	if last && (resp.ContentLength < 0 || resp.ContentLength > min(smallReply, c.maxBody)) {
		out.stream = body
		return out
	}
	defer body.Close()
	if out.body, err = r.hold.ReadReply(ctx, resp, c.maxBody); err != nil {
		r.release(out)
		return c.explain(ctx, s, err, limit).reply()
	}
	return out
}

// keepsRequest refuses a redirect that would turn the POST into a GET, since some unrelated page would
// then be taken for the step's reply. A 303 is allowed, because it means that the POST has been handled.
func keepsRequest(next *http.Request, via []*http.Request) error {
	switch status := next.Response.StatusCode; {
	case len(via) > maxRedirects:
		return fmt.Errorf("the service redirects more than %d times", maxRedirects)
	case next.Method != via[len(via)-1].Method && status != http.StatusSeeOther:
		return fmt.Errorf("the service answered %d, a redirect that would drop the request; give the step its final URL", status)
	}
	return nil
}

// inCluster reports whether host is inside the cluster, where a mesh encrypts calls. A call to any other
// host would leave the mesh unencrypted.
func inCluster(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsPrivate() || address.IsLoopback()
	}
	labels := strings.Split(strings.ToLower(host), ".")
	return len(labels) == 1 || (len(labels) > 2 && labels[2] == "svc")
}

func (c *caller) newRequest(ctx context.Context, u *url.URL, header http.Header, input []byte) *http.Request {
	if u.Scheme == "https" && inCluster(u.Hostname()) && c.inMesh() {
		u = new(*u)
		u.Scheme = "http"
	}
	// net/http uses GetBody after a redirect, and after a connection failed before any byte was written.
	open := func() (io.ReadCloser, error) {
		if len(input) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(input)), nil
	}
	req := http.Request{Method: http.MethodPost, URL: u, Header: header, ContentLength: int64(len(input)), GetBody: open}
	req.Body, _ = open() // It is in memory.
	return req.WithContext(ctx)
}

func (c *caller) explain(ctx context.Context, s *step, err error, limit time.Duration) *fault {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // The URL may hold a token.
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errTimeout) && limit == c.timeouts.Step:
		return &fault{status: http.StatusGatewayTimeout, cause: fmt.Sprintf("%s did not answer within %s (routerTimeouts.serviceClient)", s.title, limit)}
	case errors.Is(cause, errTimeout):
		return &fault{status: http.StatusGatewayTimeout, cause: fmt.Sprintf("%s had not answered when the graph's %s ran out (routerTimeouts.serverWrite)", s.title, c.timeouts.Write)}
	case cause != nil:
		return &fault{status: statusClientLeft, cause: s.title + " was cancelled"}
	case errors.Is(err, httpbody.ErrNoMemory):
		return noMemory
	case errors.Is(err, httpbody.ErrTooLarge):
		return &fault{status: http.StatusBadGateway, cause: fmt.Sprintf("%s answered with more than the limit of %d bytes (%s)", s.title, c.maxBody, limitSources)}
	}
	return &fault{status: http.StatusInternalServerError, cause: fmt.Sprintf("%s: %v", s.title, err)}
}

// A stream is the body of a call. It may last for ever, as long as it does not fall silent.
type stream struct {
	source  io.ReadCloser
	length  int64
	step    *step
	silence time.Duration

	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (s *stream) Read(p []byte) (int, error) {
	s.timer.Reset(s.silence)
	defer s.timer.Stop()
	n, err := s.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s: %w", s.step.title, err)
	}
	return n, err
}

func (s *stream) Close() {
	s.timer.Stop()
	if s.source != nil {
		s.source.Close()
	}
	s.cancel(nil)
}
