package llmapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// An Error is a reply that both vendors' clients can read.
type Error struct {
	Status int
	// Code is for programs, and is also the error's label in metrics.
	Code    string
	Message string
	// Param names the field at fault, if one is.
	Param string
	// RetryAfter is how long to wait before another try. If it is zero, another try would fail too.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// Invalid returns the error for a field of a request.
func Invalid(param, format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Code: "invalid_request", Param: param, Message: fmt.Sprintf(format, args...)}
}

// maxClientWait is the longest wait that clients keep to. They would try again sooner, and fail.
const maxClientWait = 2 * time.Minute

var errorTypes = map[int]string{
	http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error",
}

// Write answers with the error.
func (e *Error) Write(w http.ResponseWriter, d Dialect) {
	h := w.Header()
	h.Set("X-Should-Retry", strconv.FormatBool(e.RetryAfter > 0 && e.RetryAfter <= maxClientWait))
	if e.RetryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
		h.Set("Retry-After-Ms", strconv.FormatInt(e.RetryAfter.Milliseconds()+1, 10))
	}
	WriteJSON(w, e.Status, e.body(d))
}

// Event returns the error as the last event of a stream, which makes a client fail the stream.
func (e *Error) Event(d Dialect) []byte {
	data, _ := json.Marshal(e.body(d)) // Strings always marshal.
	if d == Anthropic {
		return fmt.Appendf(nil, "event: error\ndata: %s\n\n", data)
	}
	return fmt.Appendf(nil, "data: %s\n\n", data)
}

type errorBody struct {
	Type  string `json:"type,omitempty"`
	Error struct {
		Type    string  `json:"type"`
		Message string  `json:"message"`
		Code    string  `json:"code"`
		Param   *string `json:"param"`
	} `json:"error"`
}

func (e *Error) body(d Dialect) (body errorBody) {
	body.Error.Type, body.Error.Message, body.Error.Code = cmp.Or(errorTypes[e.Status], "invalid_request_error"), e.Message, e.Code
	if e.Status >= http.StatusInternalServerError {
		body.Error.Type = "api_error"
	}
	if e.Param != "" {
		body.Error.Param = &e.Param
	}
	if d == Anthropic {
		body.Type = "error"
	}
	return body
}

// EngineError turns an engine's refusal into an Error. Engines give those in many forms, such as with a number for the code.
func EngineError(resp *http.Response) *Error {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 16<<10)) // A part of it will do.
	e := &Error{Status: resp.StatusCode, Code: "engine_error", Message: strings.TrimSpace(string(data))}
	if json.Valid(data) {
		found := gjson.GetManyBytes(data, "error.param", "error.code", "error.message", "error", "message", "detail")
		e.Param, e.Code = found[0].Str, cmp.Or(found[1].Str, e.Code)
		if i := slices.IndexFunc(found[2:], gjson.Result.Exists); i >= 0 {
			e.Message = found[2+i].String()
		}
	}
	if e.Message = cmp.Or(e.Message, http.StatusText(e.Status)); e.Status < http.StatusBadRequest || e.Status == http.StatusUnauthorized {
		// Neither a redirect nor the engine's own key is anything that the caller could follow up.
		e.Status, e.Message = http.StatusBadGateway, "the model's server answered "+resp.Status
	} else if e.Status == http.StatusTooManyRequests || e.Status >= http.StatusInternalServerError {
		seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 16)
		e.RetryAfter = time.Duration(max(seconds, 1)) * time.Second
	}
	return e
}
