package predict

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func serve(t *testing.T, target Target, handler http.HandlerFunc) *Target {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	target.Client, target.Base = server.Client(), server.URL
	return &target
}

func TestInputTakesTheShapeOfTheProtocol(t *testing.T) {
	v1, v2, openAI := Target{Protocol: V1, Model: "m"}, Target{Protocol: V2, Model: "a/b"}, Target{Protocol: OpenAI}
	for _, c := range []struct {
		target             Target
		data, prompt, want string
	}{
		{v1, " [[1.0, 12345678901234567890]]\r\n", "", `/v1/models/m:predict {"instances":[[1.0, 12345678901234567890]]}`},
		{v1, `{"inputs": 1}`, "", `/v1/models/m:predict {"inputs": 1}`},
		{Target{Protocol: V1, Path: "/"}, `[1]`, "", `/ {"instances":[1]}`},
		{v2, `[[1.10,2],[3,4],[5,6]]`, "", `/v2/models/a%2Fb/infer {"inputs":[{"data":[1.10,2,3,4,5,6],"datatype":"FP32","name":"x","shape":[3,2]}]}`},
		{v2, `["a"]`, "", `/v2/models/a%2Fb/infer {"inputs":[{"data":["a"],"datatype":"BYTES","name":"x","shape":[1]}]}`},
		{v2, `[[1],[2,3]]`, "", "the rows differ in length at depth 2"},
		{v2, `[1,"a"]`, "", "the rows must hold only numbers"},
		{v2, `[1,[2]]`, "", "the rows must hold only numbers"},
		{v2, `[[]]`, "", "the rows hold no value"},
		{v2, strings.Repeat("[", 99) + strings.Repeat("]", 99), "", "the rows have more than 16 dimensions"},
		{v2, "", "hello", "--prompt is for the protocol openai"},
		{openAI, "", `say "hi"`, `/v1/chat/completions {"messages":[{"content":"say \"hi\"","role":"user"}],"model":"asked","stream":true}`},
		{Target{Protocol: OpenAI, Model: "m", OpenAIPrefix: "/openai"}, `{"prompt":"a"}`, "", `/openai/v1/completions {"model":"m","prompt":"a"}`},
		{openAI, `{"input":"a","model":"own"}`, "", `/v1/embeddings {"input":"a","model":"own"}`},
		{openAI, `{}`, "", `an OpenAI request has "messages"`},
		{openAI, `null`, "", "an OpenAI request is a JSON object"},
	} {
		target := serve(t, c.target, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
				fmt.Fprintf(w, "%s %s", r.URL.EscapedPath(), body)
			} else {
				fmt.Fprint(w, `{"data": [{"id": "asked"}]}`)
			}
		})
		req, err := target.Request(t.Context(), Input{Data: []byte(c.data), Prompt: c.prompt, Tensor: "x"})
		if err != nil {
			assert.ErrorContains(t, err, c.want)
			continue
		}
		var got string
		require.NoError(t, target.Send(req, func(body []byte) { got = string(body) }, nil))
		assert.Equal(t, c.want, got)
	}
	assert.ErrorContains(t, Input{Data: []byte("{\n\"a\": 1,\n}")}.Check(), "not JSON: line 3")
}

func TestAStreamIsPrintedAsItArrivesAndABadEndIsAnError(t *testing.T) {
	for end, want := range map[string]string{
		"data: [DONE]\n\n": "",
		`data: {"choices": [{"finish_reason": "stop"}]}`: "",
		`data: {"error": {"message": "out of memory"}}`:  "the stream ended with an error: out of memory",
		"": "the stream broke off before its end",
	} {
		arrived := make(chan string, 2)
		target := serve(t, Target{Protocol: OpenAI, Model: "m"}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			fmt.Fprint(w, ": ping\r\n\r\ndata:{\"choices\": [{\"delta\": {\"content\": \" Hi\"}}]}\r\n\r\n")
			assert.NoError(t, http.NewResponseController(w).Flush())
			assert.Equal(t, " Hi", <-arrived)
			fmt.Fprint(w, end)
		})
		req, err := target.Request(t.Context(), Input{Prompt: "x"})
		require.NoError(t, err)
		if err = target.Send(req, nil, func(data string) { arrived <- Text(data) }); want == "" {
			assert.NoError(t, err)
		} else {
			assert.EqualError(t, err, want)
		}
	}
}
