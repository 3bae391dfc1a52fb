package predict

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// maxEvent is the limit of one line of a stream.
const maxEvent = 16 << 20

// A Refusal is a server's answer that it could not predict.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Send passes the reply's body to whole. Of a stream it passes each event's data, as that arrives, to event.
func (t *Target) Send(req *http.Request, whole func(body []byte), event func(data string)) error {
	reply, err := t.Client.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	succeeded := reply.StatusCode/100 == 2
	if succeeded && strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") {
		return stream(reply.Body, t.Protocol == OpenAI, event)
	}
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return fmt.Errorf("reading the reply: %w", err)
	} else if !succeeded {
		return Refusal(fmt.Sprintf("POST %s answered %s: %.2000s", req.URL.Path, reply.Status, strings.TrimSpace(string(body))))
	}
	whole(body)
	return nil
}

// stream reads server-sent events. An OpenAI stream ends with a marker, so one without it is reported as cut off.
func stream(body io.Reader, marksEnd bool, event func(data string)) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEvent)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data:")
		switch data = strings.TrimSpace(data); {
		case !isData || data == "":
		case data == "[DONE]":
			return nil
		case gjson.Get(data, "error").Type != gjson.Null:
			return Refusal("the stream ended with an error: " + cmp.Or(gjson.Get(data, "error.message").Str, gjson.Get(data, "error").String()))
		default:
			marksEnd = marksEnd && gjson.Get(data, "choices.0.finish_reason").Str == ""
			event(data)
		}
	}
	if lines.Err() != nil {
		return fmt.Errorf("reading the stream: %w", lines.Err())
	} else if marksEnd {
		return errors.New("the stream broke off before its end")
	}
	return nil
}

// Text returns what an event adds to a completion. Any other kind of event is returned as a line.
func Text(data string) string {
	if !gjson.Get(data, "choices").Exists() {
		return data + "\n"
	}
	return cmp.Or(gjson.Get(data, "choices.0.delta.content").Str, gjson.Get(data, "choices.0.text").Str)
}
