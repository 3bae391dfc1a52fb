package llmapi

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// contentFields may have images, sound or video among their text.
var contentFields = []string{"messages", "input", "system", "prompt", "query", "documents", "ref_audio"}

// maxContentDepth is well above that of any message.
const maxContentDepth = 12

// checkMedia refuses a URL that the engine would fetch, since it would do so from inside its owner's network.
func checkMedia(name string, value gjson.Result, depth int) (fault *Error) {
	switch {
	case value.Type == gjson.String:
		if (strings.HasSuffix(name, "_url") || name == "ref_audio") && !strings.HasPrefix(value.Str, "data:") {
			return Invalid(name, "media must be in the request, as a data: URL or in base64, since the engine may not fetch it")
		}
		return nil
	case value.Type != gjson.JSON:
		return nil
	case depth > maxContentDepth:
		return Invalid(name, "a message may be nested at most %d levels deep", maxContentDepth)
	}
	value.ForEach(func(key, child gjson.Result) bool {
		switch {
		case key.Type != gjson.String: // an item of a list
			fault = checkMedia(name, child, depth+1)
		case key.Str == "url" && (name == "source" || strings.HasSuffix(name, "_url")):
			fault = checkMedia(strings.TrimSuffix(name, "_url")+"_url", child, depth+1)
		case !slices.Contains([]string{"input", "arguments", "tools"}, key.Str): // These are a tool's data, and only text to the engine.
			fault = checkMedia(key.Str, child, depth+1)
		}
		return fault == nil
	})
	return fault
}
