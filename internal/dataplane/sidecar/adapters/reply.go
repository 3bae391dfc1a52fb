package adapters

import (
	"bytes"
	"net/http"
	"strings"
)

// forward passes a request on, and gives the caller each name in its reply in place of the server's ID for it.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, names map[string]string) {
	var pairs []string
	for id, name := range names {
		pairs = append(pairs, `"`+escape(id)+`"`, `"`+escape(name)+`"`)
	}
	r.Header.Del("Accept-Encoding")
	renaming := &renamingWriter{ResponseWriter: w, replacer: strings.NewReplacer(pairs...)}
	p.next.ServeHTTP(renaming, r)
	_ = renaming.pass(len(renaming.pending)) // Only a caller who left can make it fail.
}

// maxPending bounds what is held back. No ID is nearly as long.
const maxPending = 4 << 10

// A renamingWriter replaces quoted strings in a reply. It holds back only a string that has not ended, so every event of a stream passes at once.
type renamingWriter struct {
	http.ResponseWriter
	replacer *strings.Replacer
	pending  []byte
}

func (w *renamingWriter) WriteHeader(status int) {
	w.Header().Del("Content-Length")
	w.ResponseWriter.WriteHeader(status)
}

func (w *renamingWriter) Write(data []byte) (int, error) {
	w.pending = append(w.pending, data...)
	// An ID is a whole value, so a comma, a brace or a line's end comes between any two.
	end := bytes.LastIndexAny(w.pending, ",}\n") + 1
	if len(w.pending)-end > maxPending {
		end = len(w.pending)
	}
	return len(data), w.pass(end)
}

func (w *renamingWriter) pass(n int) error {
	_, err := w.ResponseWriter.Write([]byte(w.replacer.Replace(string(w.pending[:n]))))
	w.pending = append(w.pending[:0], w.pending[n:]...)
	return err
}

// Unwrap lets a stream be flushed.
func (w *renamingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
