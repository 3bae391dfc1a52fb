package judge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/go-openapi/jsonpointer"

	"github.com/berth-serving/berth/apis/serving"
)

const (
	sampleTimeout = 2 * time.Minute
	// maxAnswer is in bytes, and shownAnswer is how many characters of a wrong one status repeats.
	maxAnswer, shownAnswer = 1 << 20, 200
)

// Errors of Ask that do not show an answer to be wrong.
var (
	// ErrNoAnswer is for a server that cannot be reached, or says that it is not ready or is busy.
	ErrNoAnswer = errors.New("got no answer")
	// ErrStatus is for one of 300 or more, whose cause may lie outside the revision, or in the sample.
	ErrStatus = errors.New("failed")
)

// Ask sends a sample to the server at a base URL. It returns nil if the answer is as expected.
func Ask(ctx context.Context, transport http.RoundTripper, url string, s serving.Sample) error {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	req, err := newRequest(ctx, url, s)
	if err != nil {
		return fmt.Errorf("cannot be sent: %w", err)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%w; a NetworkPolicy on the pods must admit the manager", ErrNoAnswer)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	switch code := resp.StatusCode; {
	case code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests:
		return fmt.Errorf("%w but the status %d", ErrNoAnswer, code)
	case code >= http.StatusMultipleChoices || err != nil:
		return fmt.Errorf("%w with the status %d: %s", ErrStatus, code, shorten(string(body)))
	case len(body) > maxAnswer && len(s.Expect) > 0:
		return fmt.Errorf("got an answer of more than %d bytes, which is too long to check", maxAnswer)
	}
	return Check(body, s.Expect)
}

func newRequest(ctx context.Context, url string, s serving.Sample) (*http.Request, error) {
	// The slash keeps a path from changing the host.
	url += "/" + strings.TrimPrefix(strings.TrimSpace(s.Path), "/")
	if s.Body == nil {
		return http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	}
	body := s.Body.Raw
	if text := ""; json.Unmarshal(body, &text) == nil { // People also write JSON inside a YAML string.
		body = []byte(text)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err == nil {
		req.Header.Set("Content-Type", "application/json")
	}
	return req, err
}

func shorten(text string) string {
	return fmt.Sprintf("%.*s", shownAnswer, strings.Join(strings.Fields(text[:min(len(text), 8*shownAnswer)]), " "))
}

// Check returns an error for the first expectation that an answer does not meet.
func Check(answer []byte, all []serving.Expectation) error {
	var whole any
	if json.Unmarshal(answer, &whole) != nil {
		whole = string(answer)
	}
	for _, e := range all {
		subject, value := "the answer", whole
		if field := strings.TrimSpace(e.Field); field != "" {
			pointer, err := jsonpointer.New(field)
			if subject = field; err == nil {
				value, _, err = pointer.Get(whole)
			}
			if err != nil {
				return fmt.Errorf("got an answer without %s: %s", field, shorten(string(answer)))
			}
		}
		if wanted := unmet(e, value); wanted != "" {
			return fmt.Errorf("got a wrong answer: %s should %s, and is %q", subject, wanted, shorten(textOf(value)))
		}
	}
	return nil
}

func textOf(value any) string {
	if text, is := value.(string); is {
		return text
	}
	text, _ := json.Marshal(value) // It came from JSON.
	return string(text)
}

// unmet says what a value should do and does not, or returns nothing.
func unmet(e serving.Expectation, value any) string {
	if e.Equals != nil {
		// The texts are compared too, so that a number in quotes is still that number.
		var wanted any
		if json.Unmarshal(e.Equals.Raw, &wanted) != nil || (!reflect.DeepEqual(wanted, value) && textOf(wanted) != textOf(value)) {
			return "equal " + shorten(string(e.Equals.Raw))
		}
	}
	if !strings.Contains(textOf(value), e.Contains) {
		return fmt.Sprintf("contain %q", e.Contains)
	}
	if matches, _ := regexp.MatchString(e.Matches, textOf(value)); !matches { // Admission reports a bad expression.
		return fmt.Sprintf("match %q", e.Matches)
	}
	if number, isNumber := value.(float64); e.Range != (serving.Range{}) && (!isNumber || !inRange(e.Range, number)) {
		return "be " + describeRange(e.Range)
	}
	return ""
}

func inRange(r serving.Range, number float64) bool {
	least, noMin := r.Min.Float64()
	most, noMax := r.Max.Float64()
	return (noMin != nil || number >= least) && (noMax != nil || number <= most)
}

func describeRange(r serving.Range) string {
	switch {
	case r.Max == "":
		return "at least " + r.Min.String()
	case r.Min == "":
		return "at most " + r.Max.String()
	}
	return fmt.Sprintf("from %s to %s", r.Min, r.Max)
}
