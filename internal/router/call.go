package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/berth-serving/berth/internal/payload"
	"github.com/berth-serving/berth/internal/shortcut"
)

// smallReply is the size up to which the last reply is read before it is sent on, so that a failure
// in it still gets its own status.
const smallReply = 64 << 10

var (
	errTimeout  = errors.New("timed out")
	errRestless = errors.New("the service keeps closing the connection, or redirecting")
)

// A caller posts to the services of a graph.
type caller struct {
	transport http.RoundTripper
	timeouts  Timeouts
	maxBody   int64
	inMesh    func() bool
}

func newCaller(timeouts Timeouts, maxBody int64, meshAdmin string) *caller {
	return &caller{
		timeouts: timeouts, maxBody: maxBody,
		inMesh: sync.OnceValue(func() bool { return meshAdmin != "" && answers(meshAdmin) }),
		transport: shortcut.New(&http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: 1024,
			IdleConnTimeout:     90 * time.Second,
			DisableCompression:  true,
		}),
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
func (c *caller) call(ctx context.Context, s *step, header http.Header, input []byte, deadline time.Time, last bool) reply {
	if s.invalid != nil {
		return c.explain(ctx, s, s.invalid, 0).reply()
	}
	limit := min(c.timeouts.Step, time.Until(deadline))
	ctx, cancel := context.WithCancelCause(ctx)
	body := &stream{cancel: cancel, step: s, silence: min(c.timeouts.Step, c.timeouts.Write)}
	body.timer = time.AfterFunc(limit, func() { cancel(errTimeout) })

	req := c.newRequest(ctx, s.url, header, input)
	req.Close = s.renews()
	resp, err := c.send(req) //nolint:bodyclose // The stream closes it.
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
	if out.body, err = payload.Read(resp.Body, resp.ContentLength, c.maxBody); err != nil {
		return c.explain(ctx, s, err, limit).reply()
	}
	return out
}

// send is http.Client.Do, which copies every request's header in case it is redirected. Only a
// request that needs a Client gets one.
func (c *caller) send(req *http.Request) (*http.Response, error) {
	transport := c.transport
	if req.URL.User == nil {
		resp, err := transport.RoundTrip(req)
		if err != nil || resp.StatusCode/100 != 3 {
			return resp, err
		}
		transport = &replay{first: resp, rest: transport}
	}
	return (&http.Client{Transport: transport, CheckRedirect: keepsRequest}).Do(req)
}

// keepsRequest refuses a redirect that would drop the body, and pass off some page as the step's
// reply. After a 303 the body has been dealt with.
func keepsRequest(next *http.Request, via []*http.Request) error {
	switch status := next.Response.StatusCode; {
	case len(via) > maxResends:
		return errRestless
	case next.Method != via[len(via)-1].Method && status != http.StatusSeeOther:
		return fmt.Errorf("the service answered %d, a redirect that would drop the request; give the step its final URL", status)
	}
	return nil
}

// A replay hands a Client the answer that its first request has already got.
type replay struct {
	first *http.Response
	rest  http.RoundTripper
}

func (r *replay) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if resp, r.first = r.first, nil; resp != nil {
		return resp, nil
	}
	return r.rest.RoundTrip(req)
}

func (c *caller) newRequest(ctx context.Context, u *url.URL, header http.Header, input []byte) *http.Request {
	if u.Scheme == "https" && c.inMesh() {
		u = new(*u)
		u.Scheme = "http"
	}
	// The body is sent again after a redirect, or if a pooled connection closes with no answer. The
	// count keeps a request that crashes a server from being tried on each of its replicas.
	resends := 0
	req := http.Request{
		Method: http.MethodPost, URL: u, Header: header, Body: http.NoBody, ContentLength: int64(len(input)),
		GetBody: func() (io.ReadCloser, error) {
			if resends++; resends > maxResends {
				return nil, errRestless
			}
			return payload.Reader(input), nil
		},
	}
	if len(input) > 0 {
		req.Body = payload.Reader(input)
	}
	return req.WithContext(ctx)
}

const maxResends = 2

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
	case errors.Is(err, payload.ErrTooLarge):
		return &fault{status: http.StatusBadGateway, cause: fmt.Sprintf("%s answered with more than the limit of %d bytes", s.title, c.maxBody)}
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
