package main

import (
	"encoding/json"
	"math"
	"math/rand/v2"
)

// A writer makes up text, and draws the sizes of a workload.
type writer struct {
	*rand.Rand
	corpus string
}

func newWriter(seed uint64) writer {
	// The benchmark's model spends three tokens on a space, and one on any other byte.
	const letters = "abcdefghijklmnopqrstuvwxyz-----"
	w, corpus := writer{Rand: rand.New(rand.NewPCG(seed, 0))}, make([]byte, 16<<20)
	for i := range corpus {
		corpus[i] = letters[w.IntN(len(letters))]
	}
	w.corpus = string(corpus)
	return w
}

// around draws from a log-normal distribution, cut off at ten times its median.
func (w writer) around(median, sigma float64) float64 {
	return median * min(math.Exp(sigma*w.NormFloat64()), 10)
}

// text has a number of bytes around the median.
func (w writer) text(median, sigma float64) string {
	n := int(w.around(median, sigma)) + 8
	return w.corpus[w.IntN(len(w.corpus)-n):][:n]
}

// chatBody takes a system prompt, and then the messages of the user and the assistant in turn.
func chatBody(model string, maxTokens int, stream bool, texts ...string) string {
	var messages []map[string]string
	for i, text := range texts {
		role := []string{"assistant", "user"}[i%2]
		if i == 0 {
			role = "system"
		}
		messages = append(messages, map[string]string{"role": role, "content": text})
	}
	body, _ := json.Marshal(map[string]any{"model": model, "messages": messages, "max_tokens": maxTokens, "stream": stream, "temperature": 0.7}) // These always marshal.
	return string(body)
}

// chatBodies are second turns of different conversations in one application, of about 3 kB each.
func chatBodies(seed uint64, n int, model string, maxTokens int, stream bool) (bodies []string) {
	w := newWriter(seed)
	system := w.text(1200, 0)
	for range n {
		bodies = append(bodies, chatBody(model, maxTokens, stream, system, w.text(250, 0.7), w.text(900, 0.7), w.text(250, 0.7)))
	}
	return bodies
}
