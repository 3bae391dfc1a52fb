package gateway

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/gateway/balance"
	"github.com/berth-serving/berth/internal/dataplane/gateway/extproc"
	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

const (
	// pickerTimeout allows for a picker that holds requests while its pool is full.
	pickerTimeout = 30 * time.Second
	// maxAttempts bounds the pods that are tried while none takes a connection.
	maxAttempts = 6
)

// requestHeaders are all of a caller's that reach an engine. Others could carry its key, or name a peer for the engine to dial.
var requestHeaders = []string{"Accept", "Anthropic-Beta", "Anthropic-Version", "Traceparent", "Tracestate", "User-Agent"}

func unavailable(code string, err error) *llmapi.Error {
	return &llmapi.Error{Status: http.StatusServiceUnavailable, Code: code, Message: err.Error(), RetryAfter: 5 * time.Second}
}

// forward has an engine answer. It passes a stream on as it comes, and returns any other reply whole.
func (x *exchange) forward() (whole []byte, fault *llmapi.Error) {
	salt := x.salt(x.caller.Namespace, x.request.Salt())
	parts, opening := x.request.Prompt()
	body, prompt := x.request.Body(x.model.Name, salt), balance.NewPrompt(salt+x.model.Name, parts, opening)
	if x.backend = x.model.Backend(); x.backend == nil {
		return nil, unavailable("model_unavailable", errors.New("every member of the model's group has the weight 0"))
	}
	for range maxAttempts {
		var unreachable bool
		if whole, fault, unreachable = x.attempt(body, prompt); !unreachable || x.r.Context().Err() != nil {
			break
		}
	}
	return whole, fault
}

// attempt reports unreachable only if no server can have seen the request.
func (x *exchange) attempt(body []byte, prompt balance.Prompt) (whole []byte, fault *llmapi.Error, unreachable bool) {
	to := &destination{header: make(http.Header, len(requestHeaders)), body: body}
	defer func() { to.release(unreachable) }()
	if fault = x.route(to, prompt); fault != nil {
		return nil, fault, false
	}
	req, err := http.NewRequestWithContext(x.r.Context(), http.MethodPost, to.url+x.backend.Path+x.r.URL.Path, bytes.NewReader(to.body))
	if err != nil {
		return nil, unavailable("model_unavailable", err), false
	}
	req.Header = x.engineHeader(to.header)
	// llama.cpp closes a connection after a stream without saying so, and the next request on it would be lost.
	req.Close = x.request.Stream
	resp, err := to.transport.RoundTrip(req)
	if err != nil {
		x.log.V(1).Info("A model's server did not answer", "service", x.backend.Key, "cause", err.Error())
		if x.sent = !reverseproxy.NeverConnected(err); !x.sent {
			return nil, unavailable("model_unavailable", balance.ErrNoPod), true
		}
		return nil, errBrokenReply, false
	}
	defer resp.Body.Close()
	whole, fault = x.relay(resp)
	return whole, fault, false
}

func (x *exchange) engineHeader(h http.Header) http.Header {
	for _, name := range requestHeaders {
		if values, given := x.r.Header[name]; given {
			h[name] = values
		}
	}
	h.Set("Content-Type", x.request.ContentType())
	return h
}

// A destination is where one attempt goes.
type destination struct {
	url       string
	transport http.RoundTripper
	header    http.Header
	body      []byte

	// Either may be nil.
	lease  *balance.Lease
	choice *extproc.Choice
	// direct is false for a request that goes through the activator.
	direct bool
}

func (d *destination) release(unreachable bool) {
	if d.lease != nil {
		d.lease.Release(unreachable && d.direct)
	}
	if d.choice != nil {
		d.choice.Close()
	}
}

// route chooses a pod. A service that can sleep is reached through the activator, which wakes it,
// holds the request meanwhile, and counts it as activity.
func (x *exchange) route(to *destination, prompt balance.Prompt) *llmapi.Error {
	b := x.backend
	if pods, _ := b.Pods.Status(); pods > 0 || len(b.Activators) == 0 {
		if fault := x.acquire(to, prompt); fault != nil {
			return fault
		}
	}
	if to.direct = len(b.Activators) == 0; to.direct {
		to.url, to.transport = to.lease.Pod.URL, to.lease
		return nil
	}
	to.url, to.transport = "http://"+b.Activators[rand.IntN(len(b.Activators))].String(), x.activators
	if to.header.Set(activation.ServiceHeader, b.Key.String()); to.lease != nil {
		to.header.Set(activation.PodHeader, to.lease.Pod.Address.Addr().String())
	}
	return nil
}

func (x *exchange) acquire(to *destination, prompt balance.Prompt) *llmapi.Error {
	var err error
	switch to.lease, err = x.backend.Pods.Acquire(x.r.Context(), x.caller.Namespace, prompt); {
	case errors.Is(err, balance.ErrQueueFull) || errors.Is(err, balance.ErrBusy):
		return &llmapi.Error{Status: http.StatusTooManyRequests, Code: "model_busy", Message: err.Error(), RetryAfter: 2 * time.Second}
	case err != nil:
		return unavailable("model_unavailable", err)
	case len(x.backend.Pickers[to.lease.Revision]) > 0 && !x.request.IsForm():
		return x.askPicker(to)
	}
	return nil
}

// askPicker lets the service's own scheduler choose among its pods. If that fails, the gateway's choice stands.
func (x *exchange) askPicker(to *destination) *llmapi.Error {
	pickers := x.backend.Pickers[to.lease.Revision]
	choice, err := x.pickers.Pick(x.r.Context(), pickers[rand.IntN(len(pickers))], x.r.URL.Path, to.body, pickerTimeout)
	if err != nil {
		x.metrics.failedPicks.WithLabelValues(x.model.Label).Inc()
		x.log.V(1).Info("Going on without the picker", "service", x.backend.Key, "cause", err.Error())
		return nil
	}
	switch to.choice = choice; {
	case choice.Refusal == http.StatusTooManyRequests || choice.Refusal == http.StatusServiceUnavailable:
		return &llmapi.Error{Status: choice.Refusal, Code: "model_busy", Message: "the model's scheduler has no room for the request", RetryAfter: 2 * time.Second}
	case choice.Refusal != 0: // It does not know this kind of request, which the engine may.
	case slices.ContainsFunc(choice.Pods, to.lease.MoveTo):
		to.header, to.body = choice.Header, choice.Body
	}
	return nil
}
