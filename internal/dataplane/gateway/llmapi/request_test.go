package llmapi_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
	"github.com/berth-serving/berth/internal/testing/property"
)

var chat = llmapi.Endpoints["/v1/chat/completions"]

func parse(t require.TestingT, body string) *llmapi.Request {
	r, fault := llmapi.Parse(chat, "", []byte(body), false)
	require.Nil(t, fault, body)
	return r
}

func TestWhatTheEngineGets(t *testing.T) {
	const own = `"model":"m","cache_salt":"salt"`
	for body, want := range map[string]string{
		`{"model": "a", "n": 2, "lora": null, "priority": 0}`:                               `{` + own + `,"n":2,"lora":null,"priority":0}`,
		`{"model": "secret", "mod\u0065l": "a", "MODEL": "a", "cache_salt": "theirs"}`:      `{` + own + `}`,
		`{"model": "a", "stream": true, "stream_options": {"include_usage": false}}`:        `{` + own + `,"stream":true,"stream_options":{"include_usage":true}}`,
		`{"model": "a", "stream": true, "stream": false, "stream_options": {}}`:             `{` + own + `}`,
		`{"model": "a", "messages": [{"content": [{"image_url": {"url": "data:,x"}}]}]}`:    `{` + own + `,"messages":[{"content":[{"image_url":{"url":"data:,x"}}]}]}`,
		`{"model": "a", "messages": [{"content": [{"input": {"page_url": "https://x"}}]}]}`: `{` + own + `,"messages":[{"content":[{"input":{"page_url":"https://x"}}]}]}`,
	} {
		r := parse(t, body)
		assert.Equal(t, "a", r.Model)
		assert.JSONEq(t, want, string(r.Body("m", "salt")), body)
	}
}

func TestWhatIsRefused(t *testing.T) {
	for fields, param := range map[string]string{
		`"kv_transfer_params": {"remote_host": "h"}`: "kv_transfer_params",
		`"l\u006fra_path": "other"`:                  "lora_path",
		`"lora": [{"id": 0}]`:                        "lora",
		`"background": true`:                         "background",
		`"stream": "true"`:                           "stream",
		`"model": 7`:                                 "model",
		`"messages": [{"content": [{"image_url": {"url": "http://10.0.0.1"}}]}]`: "image_url",
		`"input": [{"content": [{"image_url": "file:///etc/passwd"}]}]`:          "image_url",
		`"messages": [{"content": [{"source": {"\u0075rl": "http://h"}}]}]`:      "source_url",
		`"messages": ` + strings.Repeat("[", 50) + strings.Repeat("]", 50):       "messages",
		`"input": [{"image": "http://h"}]`:                                       "image",
		`"messages": [{"input_audio": {"data": "http://h"}}]`:                    "input_audio",
		`"n": "16384"`: "n",
		`"n": NaN`:     "",
		strings.Repeat(`"a": 1, `, 300) + `"a": 1`: "",
	} {
		_, fault := llmapi.Parse(chat, "", []byte(`{"model": "a", `+fields+`}`), false)
		if assert.NotNil(t, fault, fields) {
			assert.Equal(t, []any{http.StatusBadRequest, param}, []any{fault.Status, fault.Param}, fields)
		}
	}
	_, fault := llmapi.Parse(chat, "", []byte(`{"model": "a", "messages": [{"image_url": "https://h"}]}`), true)
	assert.Nil(t, fault, "the administrator has allowed URLs")
}

// checkBody asserts that a parser which takes the last of two fields, as Python's does, sees what the gateway has checked.
func checkBody(t require.TestingT, body string) {
	r, fault := llmapi.Parse(chat, "", []byte(body), false)
	if fault != nil {
		return
	}
	var got map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(r.Body("m", "salt"), &got))
	require.Equal(t, `"m" "salt"`, fmt.Sprintf("%s %s", got["model"], got["cache_salt"]))
	require.Equal(t, r.Stream, string(got["stream"]) == "true")
	require.Equal(t, r.Stream, strings.Contains(string(got["stream_options"]), `"include_usage":true`))
	require.Contains(t, []string{"", "null", "false", "{}", "[]", `""`}, string(got["lora_path"]))
	parts, opening := r.Prompt()
	require.LessOrEqual(t, opening, len(strings.Join(parts, "")))
}

func TestNoSpellingGetsPastTheChecks(t *testing.T) {
	key := rapid.SampledFrom([]string{"model", `\u006dodel`, "Model", "stream", "stream_options", "cache_salt", "lora_path", `lora\u005fpath`, "messages", "x"})
	value := rapid.SampledFrom([]string{`"a"`, "true", "false", "null", `{"include_usage": false}`, `[{"role": "user"}]`, `"\",\"model\":\"b"`})
	field := rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprintf("\"%s\" :\r\n%s", key.Draw(t, "key"), value.Draw(t, "value"))
	})
	property.Check(t, func(t *rapid.T) {
		checkBody(t, ` {"model":"a",`+strings.Join(rapid.SliceOfN(field, 1, 6).Draw(t, "fields"), ",")+"}")
	})
}

func FuzzParse(f *testing.F) {
	f.Add(`{"model":"a","stream":true,"tools":[],"messages":[{"role":"user","content":[{"image_url":{"url":"data:,"}}]}]}`)
	f.Fuzz(func(t *testing.T, body string) { checkBody(t, body) })
}

func TestAPromptsOpeningEndsWithTheFirstUserMessage(t *testing.T) {
	const first = `[{"role":"system","content":"s"}, {"role":"user","content":"u"}`
	parts, opening := parse(t, ` {"model":"a", "messages": `+first+`,{"role":"user","content":"v"}], "tools": [1]}`).Prompt()
	assert.Equal(t, "[1]"+first, strings.Join(parts, "")[:opening])
}

func TestAFormKeepsItsFileAndGetsOneModel(t *testing.T) {
	form := func(fields ...string) (*llmapi.Request, *llmapi.Error) {
		var body bytes.Buffer
		w := multipart.NewWriter(&body)
		file, err := w.CreateFormFile("file", `a "b".wav`)
		require.NoError(t, err)
		_, err = file.Write([]byte("\x00sound\r\n"))
		for pair := range slices.Chunk(fields, 2) {
			err = errors.Join(err, w.WriteField(pair[0], pair[1]))
		}
		require.NoError(t, errors.Join(err, w.Close()))
		return llmapi.Parse(llmapi.Endpoints["/v1/audio/transcriptions"], w.FormDataContentType(), body.Bytes(), false)
	}
	r, fault := form("model", "secret", "language", "de", "model", "a")
	require.Nil(t, fault)
	assert.Equal(t, "a", r.Model)
	sent := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(r.Body("m", "salt")))
	sent.Header.Set("Content-Type", r.ContentType())
	require.NoError(t, sent.ParseMultipartForm(1<<20))
	assert.Equal(t, map[string][]string{"model": {"m"}, "language": {"de"}}, sent.MultipartForm.Value)
	assert.Equal(t, []any{`a "b".wav`, int64(8)}, []any{sent.MultipartForm.File["file"][0].Filename, sent.MultipartForm.File["file"][0].Size})

	_, fault = form("model", "a", "lora_path", "other")
	assert.Equal(t, "lora_path", fault.Param)
}
