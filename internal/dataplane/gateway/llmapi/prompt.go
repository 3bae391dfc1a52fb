package llmapi

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"
)

// These are for estimates, where an engine gives no count.
const bytesPerToken, tokensPerMedium = 4, 1000

// Prompt returns the request's input in the order in which an engine reads it, as JSON text. The
// first opening bytes reach to the end of the first message from a user, and so tell conversations apart.
func (r *Request) Prompt() (parts []string, opening int) {
	length := 0
	for _, name := range []string{"tools", "system", "instructions", "messages", "prompt", "input", "query", "documents"} {
		i := slices.IndexFunc(r.members, func(m member) bool { return m.key.Str == name })
		if i < 0 {
			continue
		}
		value := r.members[i].value
		if end := firstUserMessage(value); opening == 0 && end > 0 {
			opening = length + end
		}
		parts, length = append(parts, value.Raw), length+len(value.Raw)
	}
	return parts, cmp.Or(opening, length)
}

// firstUserMessage returns where that ends in a list, or zero.
func firstUserMessage(list gjson.Result) (end int) {
	if list.IsArray() {
		list.ForEach(func(_, message gjson.Result) bool {
			if message.Get("role").Str == "user" {
				end = message.Index - list.Index + len(message.Raw)
			}
			return end == 0 && message.IsObject()
		})
	}
	return end
}

// EstimateInput guesses the input's tokens from its size.
func (r *Request) EstimateInput() int64 {
	if r.form != nil {
		// Speech has some 3 tokens a second, and a compressed recording some 8 kB.
		return int64(r.size/2500 + 1)
	}
	return int64((r.size-r.media.bytes)/bytesPerToken + r.media.count*tokensPerMedium + 1)
}
