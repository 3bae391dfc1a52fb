package llmapi

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// contentFields may have images, sound or video among their text.
var contentFields = []string{"messages", "input", "system", "prompt", "query", "documents", "ref_audio"}

// mediaFields have base64, though some engines also take a URL there. Those whose names end in _url always have one.
var mediaFields = []string{"image", "video", "audio", "input_audio", "source", "ref_audio", "file_data"}

// maxContentDepth is well above that of any message.
const maxContentDepth = 12

// media is what a request has of images, sound and video.
type media struct {
	allowURLs    bool
	count, bytes int
}

// scan refuses a URL that the engine would fetch, since it would do so from inside its owner's network.
func (m *media) scan(name string, value gjson.Result, depth int) (fault *Error) {
	switch {
	case value.Type == gjson.String:
		return m.add(name, value)
	case value.Type != gjson.JSON:
		return nil
	case depth > maxContentDepth:
		return Invalid(name, "a message may be nested at most %d levels deep", maxContentDepth)
	}
	isMedia := strings.HasSuffix(name, "_url") || slices.Contains(mediaFields, name)
	value.ForEach(func(key, child gjson.Result) bool {
		switch {
		case key.Type != gjson.String || (isMedia && key.Str == "data"): // An item of a list has no key.
			fault = m.scan(name, child, depth+1)
		case isMedia && key.Str == "url":
			fault = m.scan(strings.TrimSuffix(name, "_url")+"_url", child, depth+1)
		case !slices.Contains([]string{"input", "arguments", "tools"}, key.Str): // These are a tool's data, and only text to the engine.
			fault = m.scan(key.Str, child, depth+1)
		}
		return fault == nil
	})
	return fault
}

func (m *media) add(name string, value gjson.Result) *Error {
	isURL := strings.HasSuffix(name, "_url")
	if !isURL && !slices.Contains(mediaFields, name) {
		return nil
	}
	start := value.Str[:min(len(value.Str), 32)]
	if !m.allowURLs && !strings.HasPrefix(start, "data:") && (isURL || strings.Contains(start, "://")) {
		return Invalid(name, "media must be in the request, as a data: URL or in base64, since the engine may not fetch it")
	}
	// Text under such a name is still counted by its size.
	if isURL || !strings.Contains(start, " ") {
		m.count, m.bytes = m.count+1, m.bytes+len(value.Raw)
	}
	return nil
}
