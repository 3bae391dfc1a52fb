package llmapi

import (
	"bufio"
	"bytes"
	"cmp"
	"math"

	"github.com/tidwall/gjson"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/dataplane/httpbody"
)

// A Meter collects the tokens of one reply.
type Meter struct {
	// uncached is the input, apart from what Anthropic's API counts separately.
	uncached, cacheRead, cacheWritten int64
	cached, output                    int64
	// hasInput is true once the engine has counted that, and final once it has counted all.
	hasInput, final bool
	// guessed counts the output since the engine last did.
	guessed int64
	// size counts the bytes of the reply.
	size int64
}

// read takes each count that a usage object has. Later ones replace earlier ones.
func (m *Meter) read(usage gjson.Result) {
	usage.ForEach(func(key, value gjson.Result) bool {
		count := min(max(value.Int(), 0), math.MaxInt32)
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			m.uncached, m.hasInput = cmp.Or(count, m.uncached), true
		case "completion_tokens", "output_tokens":
			m.output, m.guessed = count, 0
		case "cache_read_input_tokens":
			m.cacheRead = cmp.Or(count, m.cacheRead)
		case "cache_creation_input_tokens":
			m.cacheWritten = cmp.Or(count, m.cacheWritten)
		case "prompt_tokens_details", "input_tokens_details":
			m.cached = min(max(value.Get("cached_tokens").Int(), 0), math.MaxInt32)
		}
		return true
	})
	if total := usage.Get("total_tokens"); !m.hasInput && total.Exists() { // as for a rerank
		m.uncached, m.hasInput = min(max(total.Int(), 0), math.MaxInt32), true
	}
}

// Whole reads a reply that is not a stream.
func (m *Meter) Whole(body []byte) {
	m.size = int64(len(body))
	m.read(httpbody.ParseJSON(body).Get("usage"))
	if m.final = m.hasInput; !m.final {
		m.guessed = int64(len(body) / bytesPerToken)
	}
}

// Event reads one event of a stream, and reports whether it has nothing but the usage of a chat or a completion.
func (m *Meter) Event(event []byte) (onlyUsage bool) {
	m.size += int64(len(event))
	start := bytes.IndexByte(event, '{')
	if start < 0 {
		return false
	}
	m.guessed++ // Engines send about one token in each.
	if !bytes.Contains(event, []byte(`"usage"`)) {
		return false
	}
	data := httpbody.ParseJSON(event[start:])
	if usage := data.Get("usage"); usage.IsObject() {
		m.read(usage)
		choices := data.Get("choices")
		onlyUsage = choices.IsArray() && !choices.Get("0").Exists()
		// A caller may ask for a running count on each chunk.
		m.final = m.hasInput && (!choices.Get("0").Exists() || choices.Get("0.finish_reason").Str != "")
	} else if usage = data.Get("response.usage"); usage.IsObject() {
		m.read(usage)
		m.final = m.hasInput && data.Get("response.status").Str != "in_progress"
	} else {
		m.read(data.Get("message.usage"))
	}
	return onlyUsage
}

// Usage returns what the request is charged. It estimates what the engine has not counted.
func (m *Meter) Usage(r *Request) berthv1alpha1.Usage {
	u := berthv1alpha1.Usage{Requests: 1, InputTokens: m.uncached + m.cacheRead + m.cacheWritten, OutputTokens: m.output, CachedTokens: m.cached + m.cacheRead}
	switch {
	case r.Endpoint.Free:
		return berthv1alpha1.Usage{Requests: 1}
	case m.final:
		return u
	case !m.hasInput:
		u.InputTokens = r.EstimateInput()
	}
	u.OutputTokens, u.EstimatedRequests = u.OutputTokens+m.guessed, 1
	return u
}

// Distrust drops counts that no request and reply of their size could have, so that they are estimated.
// The owner of a shared model could otherwise spend a caller's whole budget with one reply.
func (m *Meter) Distrust(r *Request) {
	// A token has at least a byte. The margins are for a chat template, media, and tokens without text.
	const margin, perMedium = 16 << 10, 64 << 10
	if input := m.uncached + m.cacheRead + m.cacheWritten; input > int64(r.size+margin+r.media.count*perMedium) || m.output > m.size+margin {
		*m = Meter{guessed: m.size / bytesPerToken}
	}
}

// SplitEvents returns a function that divides a stream into server-sent events. Each keeps the blank line that ends it.
func SplitEvents() bufio.SplitFunc {
	// An event may arrive in many pieces, and is looked through only once.
	var line, scanned int
	return func(data []byte, atEOF bool) (advance int, event []byte, _ error) {
		for advance == 0 && scanned < len(data) {
			n := bytes.IndexByte(data[scanned:], '\n')
			if n < 0 {
				scanned = len(data)
				break
			}
			text := data[line : scanned+n]
			if scanned += n + 1; len(text) == 0 || string(text) == "\r" {
				advance = scanned
			}
			line = scanned
		}
		if advance == 0 && atEOF {
			advance = len(data)
		}
		if advance == 0 {
			return 0, nil, nil
		}
		line, scanned = 0, 0
		return advance, data[:advance], nil
	}
}
