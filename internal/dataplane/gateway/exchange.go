package gateway

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/dataplane/gateway/catalog"
	"github.com/berth-serving/berth/internal/dataplane/gateway/limits"
	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
)

const (
	// requestCost is the memory of passing a request on, and bodyCopies is how often its body is held.
	requestCost, bodyCopies = 40 << 10, 3
	// statusGone is recorded for a caller who left, as nginx does.
	statusGone = 499
)

var errNoMemory = &llmapi.Error{
	Status: http.StatusTooManyRequests, Code: "gateway_busy", RetryAfter: time.Second,
	Message: "this namespace's requests take all of its share of the gateway's memory",
}

// An exchange is one request for a model, and its reply.
type exchange struct {
	*gateway
	w        http.ResponseWriter
	r        *http.Request
	dialect  llmapi.Dialect
	endpoint *llmapi.Endpoint
	caller   catalog.Caller
	start    time.Time

	// held is what it has taken of its namespace's memory.
	held    int64
	request *llmapi.Request
	model   *catalog.Model
	backend *catalog.Backend

	// sent is true if an engine may have worked on the request, and begun once the caller has a header.
	sent, begun bool
	meter       llmapi.Meter
	firstToken  time.Time
}

// run answers the request, and records it.
func (x *exchange) run() {
	defer func() { x.memory.GiveBack(x.caller.Namespace, x.held) }()
	var usage berthv1alpha1.Usage
	ticket, fault := x.admit()
	if fault == nil {
		usage, fault = x.answer(ticket)
	}
	if fault != nil && x.r.Context().Err() != nil {
		fault = &llmapi.Error{Status: statusGone, Code: "caller_left"}
	}
	x.record(usage, fault)
	switch {
	case fault == nil || fault.Status == statusGone:
	case !x.begun:
		fault.Write(x.w, x.dialect)
	case isStream(x.w.Header()):
		_ = x.write(fault.Event(x.dialect))
	default:
		panic(http.ErrAbortHandler) // Only a broken connection can tell the caller that the body is incomplete.
	}
}

// answer has an engine answer, and charges for that before the caller has the end of the reply.
func (x *exchange) answer(ticket limits.Ticket) (usage berthv1alpha1.Usage, _ *llmapi.Error) {
	whole, fault := x.forward()
	if x.model.Namespace != x.caller.Namespace {
		x.meter.Distrust(x.request)
	}
	if x.sent {
		usage = x.meter.Usage(x.request)
	}
	// The limiter comes first, or it could take the tokens from a report and then add them again.
	if x.limiter.End(x.r.Context(), ticket, usage.Tokens()); x.sent {
		x.ledger.Add(x.caller.Namespace, x.caller.Name, x.model.Qualified, usage, time.Now())
	}
	if whole != nil {
		x.w.Header().Set("Content-Length", strconv.Itoa(len(whole)))
		_ = x.write(whole) // The work is done, whether or not the caller reads it.
	}
	return usage, fault
}

// admit reads the request, finds its model, and counts it towards the limits.
func (x *exchange) admit() (ticket limits.Ticket, fault *llmapi.Error) {
	body, fault := x.readBody()
	if fault != nil {
		return ticket, fault
	}
	if x.request, fault = llmapi.Parse(x.endpoint, x.r.Header.Get("Content-Type"), body, x.MediaURLs); fault != nil {
		return ticket, fault
	}
	if x.model = x.catalog.Find(x.caller, x.request.Model); x.model == nil {
		return ticket, unknownModel(x.request.Model)
	}
	namespace, now := x.caller.Namespace, time.Now()
	subjects := []limits.Subject{x.totals.Subject(limits.Account{Namespace: namespace}, x.catalog.Bounds(namespace), now)}
	if key := x.caller.Key; key != nil {
		subjects = append(subjects, x.totals.Subject(limits.Account{Namespace: namespace, Key: x.caller.Name}, limits.None.Lower(key.Limits), now))
	}
	ticket, verdict, err := x.limiter.Admit(x.r.Context(), subjects, now)
	if err != nil {
		return ticket, &llmapi.Error{Status: http.StatusServiceUnavailable, Code: "limits_unavailable", Message: err.Error(), RetryAfter: 2 * time.Second}
	}
	return ticket, tellLimits(x.w.Header(), verdict)
}

// tellLimits sets the headers that say what is left, and returns the error for a refusal.
func tellLimits(h http.Header, v limits.Verdict) *llmapi.Error {
	if limit, left := v.Limit[limits.RequestsPerMinute], v.Remaining[limits.RequestsPerMinute]; limit != limits.Unlimited {
		h.Set("X-Ratelimit-Limit-Requests", strconv.FormatInt(limit, 10))
		h.Set("X-Ratelimit-Remaining-Requests", strconv.FormatInt(max(left-1, 0), 10))
	}
	if limit, left := v.Limit[limits.TokensPerMinute], v.Remaining[limits.TokensPerMinute]; limit != limits.Unlimited {
		h.Set("X-Ratelimit-Limit-Tokens", strconv.FormatInt(limit, 10))
		h.Set("X-Ratelimit-Remaining-Tokens", strconv.FormatInt(left, 10))
	}
	r := v.Refusal
	if r == nil {
		return nil
	}
	who, code := "namespace "+r.Namespace, "rate_limit_exceeded"
	if r.Key != "" {
		who = "key " + r.Key
	}
	if r.Kind <= limits.TokensPerDay {
		code = "insufficient_quota"
	}
	return &llmapi.Error{
		Status: http.StatusTooManyRequests, Code: code, RetryAfter: r.RetryAfter, Message: fmt.Sprintf("%s has reached its %s of %d", who, r.Kind, r.Limit),
	}
}
