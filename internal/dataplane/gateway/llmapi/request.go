package llmapi

import (
	"encoding/json"
	"mime"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

const (
	dialsPeer    = "would have the engine connect to another host"
	picksAdapter = "would choose an adapter; name it in model instead"
	passesOthers = "would affect other callers of the engine"
)

// unsafeFields has those of vLLM, SGLang and llama.cpp that no caller may set, each with the reason.
var unsafeFields = map[string]string{
	"kv_transfer_params": dialsPeer, "ec_transfer_params": dialsPeer, "disaggregated_params": dialsPeer, "vllm_xargs": dialsPeer,
	"bootstrap_host": dialsPeer, "bootstrap_port": dialsPeer, "bootstrap_room": dialsPeer,
	"lora": picksAdapter, "lora_path": picksAdapter, "lora_request": picksAdapter, "lora_id": picksAdapter,
	"priority": passesOthers, "id_slot": passesOthers, "rid": passesOthers, "extra_key": passesOthers, "custom_logit_processor": passesOthers,
	"background": "would let the request run on without being counted",
}

// maxChoices is OpenAI's limit. Each choice takes as much of an engine as a request does.
const maxChoices = 128

// checkField lets a field through that asks for nothing, since some clients send every one that they know.
func checkField(name string, value gjson.Result) *Error {
	if (name == "n" || name == "best_of" || name == "n_cmpl") && value.Float() > maxChoices {
		return Invalid(name, "%s may be at most %d", name, maxChoices)
	}
	why, unsafe := unsafeFields[strings.ToLower(name)]
	if unsafe && !slices.Contains([]string{"null", "false", "{}", "[]", `""`}, value.Raw) && (name != "priority" || value.Raw != "0") {
		return Invalid(name, "%s is not allowed, since it %s", name, why)
	}
	return nil
}

// A Request is the checked body of a POST.
type Request struct {
	Endpoint *Endpoint
	Model    string
	Stream   bool
	// HidesUsage is true if the gateway asks for a stream's usage, and the caller has not.
	HidesUsage bool

	size  int
	media media
	// members are passed on as they are. The gateway writes the fields that it goes by itself, so
	// that an engine cannot read a second one of the same name.
	members       []member
	streamOptions gjson.Result
	salt          string
	form          *form
}

type member struct{ key, value gjson.Result }

// Parse reads a body, which must not change afterwards. Unless mediaURLs, it refuses those that the engine would fetch.
func Parse(e *Endpoint, contentType string, body []byte, mediaURLs bool) (*Request, *Error) {
	r := &Request{Endpoint: e, size: len(body), media: media{allowURLs: mediaURLs}}
	var fault *Error
	if e.multipart {
		fault = r.readForm(contentType, body)
	} else {
		fault = r.readJSON(body)
	}
	if fault == nil && r.Model == "" {
		fault = Invalid("model", "model must be the name of a model; GET /v1/models lists them")
	}
	return r, fault
}

func (r *Request) readJSON(body []byte) (fault *Error) {
	object := httpbody.ParseJSON(body)
	if !json.Valid(body) || !object.IsObject() {
		return Invalid("", "the body must be a JSON object")
	}
	object.ForEach(func(key, value gjson.Result) bool {
		if fault = r.readMember(key, value); fault == nil && slices.Contains(contentFields, key.Str) {
			fault = r.media.scan(key.Str, value, 0)
		}
		return fault == nil
	})
	r.HidesUsage = r.Stream && r.Endpoint.usageOption && r.streamOptions.Get("include_usage").Type != gjson.True
	return fault
}

// maxMembers is far more than any engine knows.
const maxMembers = 256

func (r *Request) readMember(key, value gjson.Result) *Error {
	switch strings.ToLower(key.Str) {
	case "model":
		r.Model = value.Str
	case "cache_salt":
		r.salt = value.Str
	case "stream_options":
		r.streamOptions = value
	case "stream":
		if r.Stream = value.Type == gjson.True; !value.IsBool() && value.Type != gjson.Null {
			return Invalid("stream", "stream must be true or false")
		}
	default:
		if r.members = append(r.members, member{key, value}); len(r.members) > maxMembers {
			return Invalid("", "the body may have at most %d fields", maxMembers)
		}
		return checkField(key.Str, value)
	}
	return nil
}

// Salt returns the caller's own cache_salt, or nothing.
func (r *Request) Salt() string { return r.salt }

// IsForm reports whether the body is multipart.
func (r *Request) IsForm() bool { return r.form != nil }

// ContentType is that of Body. The caller's could make an engine read the same bytes in another way.
func (r *Request) ContentType() string {
	if r.form != nil {
		return mime.FormatMediaType("multipart/form-data", map[string]string{"boundary": r.form.boundary})
	}
	return "application/json"
}

// Body returns what the engine gets, with the name under which it knows the model.
func (r *Request) Body(model, salt string) []byte {
	if r.form != nil {
		return r.form.body(model)
	}
	name, _ := json.Marshal(model) // A string always marshals.
	body := append(append(make([]byte, 0, r.size+len(name)+192), `{"model":`...), name...)
	for _, m := range r.members {
		body = appendMember(body, m.key.Raw, m.value.Raw)
	}
	if r.Endpoint.salted {
		body = appendMember(body, `"cache_salt"`, strconv.Quote(salt))
	}
	if r.Stream {
		body = r.appendStreamOptions(appendMember(body, `"stream"`, "true"))
	}
	return append(body, '}')
}

func appendMember(body []byte, key, value string) []byte {
	return append(append(append(append(body, ','), key...), ':'), value...)
}

func (r *Request) appendStreamOptions(body []byte) []byte {
	if !r.Endpoint.usageOption {
		if r.streamOptions.Exists() {
			body = appendMember(body, `"stream_options"`, r.streamOptions.Raw)
		}
		return body
	}
	body = append(body, `,"stream_options":{"include_usage":true`...)
	if !r.HidesUsage && r.streamOptions.Get("continuous_usage_stats").Type == gjson.True {
		body = appendMember(body, `"continuous_usage_stats"`, "true")
	}
	return append(body, '}')
}
