package predict

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/berth-serving/berth/controllers/isvc/endpoint"
)

// A Protocol is a way to ask a model.
type Protocol string

// The protocols.
const (
	V1              = Protocol(endpoint.V1)
	V2              = Protocol(endpoint.V2)
	OpenAI Protocol = "openai"
)

// Protocols lists them.
var Protocols = []string{string(V1), string(V2), string(OpenAI)}

// An Input is what the user asks. It has Data or Prompt.
type Input struct {
	// Data is JSON: a whole request, or an array of rows.
	Data   []byte
	Prompt string
	// Tensor names the input that rows become in V2.
	Tensor string
	Header http.Header
}

// Check finds the mistakes that need no cluster to find.
func (in Input) Check() error {
	var syntax *json.SyntaxError
	if err := json.Unmarshal(in.Data, new(json.RawMessage)); in.Prompt == "" && errors.As(err, &syntax) {
		return fmt.Errorf("the request is not JSON: line %d: %w", 1+bytes.Count(in.Data[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	return nil
}

// Protocol returns the protocol that the input's shape implies, if only one fits it.
func (in Input) Protocol() Protocol {
	if in.Prompt != "" || gjson.GetBytes(in.Data, "messages").IsArray() {
		return OpenAI
	}
	return ""
}

// Request returns the input in the target's protocol.
func (t *Target) Request(ctx context.Context, in Input) (*http.Request, error) {
	body, path, err := in.Data, endpoint.Protocol(t.Protocol).URL("/", t.Model), error(nil)
	rows := gjson.ParseBytes(in.Data)
	switch {
	case t.Protocol == OpenAI:
		body, path, err = t.openAI(ctx, in)
	case in.Prompt != "":
		err = fmt.Errorf("--prompt is for the protocol %s, and not %s", OpenAI, t.Protocol)
	case rows.IsArray() && t.Protocol == V2:
		body, err = tensor(in.Tensor, rows)
	case rows.IsArray():
		body = fmt.Appendf(nil, `{"instances":%s}`, bytes.TrimSpace(in.Data))
	}
	if err != nil {
		return nil, err
	}
	req, err := t.newRequest(ctx, http.MethodPost, cmp.Or(t.Path, path), body, in.Header)
	if err == nil && req.Header.Get("Content-Type") == "" {
		req.Header.Set("Content-Type", "application/json")
	}
	return req, err
}

func (t *Target) newRequest(ctx context.Context, method, path string, body []byte, header http.Header) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, t.Base+"/"+strings.TrimPrefix(path, "/"), bytes.NewReader(body))
	if err == nil && header != nil {
		req.Header, req.Host = header.Clone(), cmp.Or(header.Get("Host"), req.Host)
	}
	return req, err
}

// tensor makes a V2 request of nested arrays. Numbers keep their digits.
func tensor(name string, rows gjson.Result) ([]byte, error) {
	var shape []int
	level := []gjson.Result{rows}
	for len(level) > 0 && level[0].IsArray() {
		if len(shape) == maxRank {
			return nil, fmt.Errorf("the rows have more than %d dimensions", maxRank)
		}
		var next []gjson.Result
		length := len(level[0].Array())
		for _, row := range level {
			items := row.Array()
			if !row.IsArray() || len(items) != length {
				return nil, fmt.Errorf("the rows differ in length at depth %d, so they make no tensor", len(shape)+1)
			}
			next = append(next, items...)
		}
		shape, level = append(shape, length), next
	}
	if len(level) == 0 {
		return nil, errors.New("the rows hold no value")
	}
	data := make([]json.RawMessage, len(level))
	for i, value := range level {
		if data[i] = json.RawMessage(value.Raw); datatype(value) == "" || datatype(value) != datatype(level[0]) {
			return nil, errors.New(`the rows must hold only numbers, only strings or only booleans; for anything else, give a whole request with "inputs"`)
		}
	}
	return json.Marshal(map[string]any{"inputs": []any{map[string]any{"name": name, "shape": shape, "datatype": datatype(level[0]), "data": data}}})
}

const maxRank = 16

func datatype(value gjson.Result) string {
	return map[gjson.Type]string{gjson.Number: "FP32", gjson.String: "BYTES", gjson.True: "BOOL", gjson.False: "BOOL"}[value.Type]
}

// openAI returns a request that names the model, and the path that its fields call for.
func (t *Target) openAI(ctx context.Context, in Input) (body []byte, path string, err error) {
	fields := map[string]json.RawMessage{}
	if in.Prompt != "" {
		fields["messages"], _ = json.Marshal([]map[string]string{{"role": "user", "content": in.Prompt}}) // Strings always encode.
		fields["stream"] = json.RawMessage("true")
	} else if json.Unmarshal(in.Data, &fields) != nil || fields == nil {
		return nil, "", errors.New("an OpenAI request is a JSON object; for a chat, pass --prompt")
	}
	paths := [][2]string{{"messages", "/v1/chat/completions"}, {"prompt", "/v1/completions"}, {"input", "/v1/embeddings"}}
	if i := slices.IndexFunc(paths, func(p [2]string) bool { return fields[p[0]] != nil }); i >= 0 {
		path = t.OpenAIPrefix + paths[i][1]
	} else if t.Path == "" {
		return nil, "", errors.New(`an OpenAI request has "messages", "prompt" or "input"; for any other, pass --path`)
	}
	if fields["model"] == nil {
		if t.Model == "" {
			if t.Model, err = t.firstModel(ctx, in.Header); err != nil {
				return nil, "", fmt.Errorf("asking the server for its model's name: %w; pass --model", err)
			}
		}
		fields["model"], _ = json.Marshal(t.Model)
	}
	body, err = json.Marshal(fields)
	return body, path, err
}

func (t *Target) firstModel(ctx context.Context, header http.Header) (string, error) {
	req, err := t.newRequest(ctx, http.MethodGet, t.OpenAIPrefix+"/v1/models", nil, header)
	if err != nil {
		return "", err
	}
	reply, err := t.Client.Do(req)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	list, err := io.ReadAll(io.LimitReader(reply.Body, 1<<20))
	if name := gjson.GetBytes(list, "data.0.id").Str; name != "" || err != nil {
		return name, err
	}
	return "", fmt.Errorf("it answered %s, and named none", reply.Status)
}
