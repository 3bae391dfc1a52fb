package jwe

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strings"
)

// maxEnvelope bounds what stands before the ciphertext, and what stands after it.
const maxEnvelope = 256 << 10

const space = " \t\r\n"

var (
	encoding = base64.RawURLEncoding.Strict()
	// compactStart matches the header, the key and the IV. A signed token has one dot too few.
	compactStart = regexp.MustCompile(`^([\w=-]+)\.([\w=-]*)\.([\w=-]*)\.`)
)

// envelope is all of a message but its ciphertext, with the names of the JSON serialization.
type envelope struct {
	Protected   string          `json:"protected"`
	Unprotected json.RawMessage `json:"unprotected"`
	Recipients  []addressee     `json:"recipients"`
	// The flattened form has its one recipient at the top.
	addressee
	AAD string `json:"aad"`
	IV  string `json:"iv"`
	Tag string `json:"tag"`
}

type addressee struct {
	Header       json.RawMessage `json:"header"`
	EncryptedKey string          `json:"encrypted_key"`
}

// IsCompact reports whether a file begins as a compact JWE does, even a damaged one. Other text that starts
// with JSON in base64, such as a signed token, does not.
func IsCompact(file *io.SectionReader) (bool, error) {
	head, err := readAt(file, 0, maxEnvelope)
	if err != nil || compactStart.Match(head) {
		return err == nil, err
	}
	first, _, dotted := bytes.Cut(head, []byte("."))
	text, _ := decode(string(first)) // What is not base64 is not JSON either.
	var h header
	return dotted && json.Unmarshal(text, &h) == nil && h.Enc != "", nil
}

// Parse reads a JWE in the compact or either JSON serialization. The file must stay open for Decrypt.
func Parse(file *io.SectionReader) (*Message, error) {
	head, err := readAt(file, 0, maxEnvelope)
	if err != nil {
		return nil, err
	}
	text := bytes.TrimLeft(head, space+"\uFEFF")
	file = section(file, int64(len(head)-len(text)), file.Size())
	split := splitCompact
	if bytes.HasPrefix(text, []byte("{")) {
		split = splitJSON
	}
	e, ciphertext, err := split(file, text)
	if err != nil {
		return nil, err
	}
	if ciphertext, err = withoutPadding(ciphertext); err != nil {
		return nil, err
	}
	return e.message(ciphertext)
}

// splitCompact finds the ciphertext from the file's two ends.
func splitCompact(file *io.SectionReader, head []byte) (envelope, *io.SectionReader, error) {
	parts := compactStart.FindSubmatch(head)
	if parts == nil {
		return envelope{}, nil, malformed("it is neither five parts with dots between them, nor a JSON object")
	}
	start := int64(len(parts[0]))
	tailStart := max(start, file.Size()-maxEnvelope)
	tail, err := readAt(file, tailStart, maxEnvelope)
	if err != nil {
		return envelope{}, nil, err
	}
	dot := bytes.LastIndexByte(tail, '.')
	if dot < 0 {
		return envelope{}, nil, malformed("it ends before its tag")
	}
	e := envelope{Protected: string(parts[1]), IV: string(parts[3]), Tag: string(bytes.TrimRight(tail[dot+1:], space))}
	e.EncryptedKey = string(parts[2])
	return e, section(file, start, tailStart+int64(dot)), nil
}

func (e envelope) message(ciphertext *io.SectionReader) (*Message, error) {
	m := &Message{ciphertext: ciphertext, aad: []byte(e.Protected)}
	if e.AAD != "" {
		m.aad = []byte(e.Protected + "." + e.AAD)
	}
	protected, err := decode(e.Protected)
	var ivErr, tagErr error
	m.iv, ivErr = decode(e.IV)
	m.tag, tagErr = decode(e.Tag)
	if errors.Join(err, ivErr, tagErr) != nil {
		return nil, malformed("its header, IV or tag is not base64url")
	}
	if len(e.Recipients) == 0 {
		e.Recipients = []addressee{e.addressee}
	}
	var shared header
	if err := shared.read(e.Unprotected, protected); err != nil {
		return nil, err
	}
	for _, a := range e.Recipients {
		r, err := a.recipient(shared)
		if err != nil {
			return nil, err
		}
		m.recipients = append(m.recipients, r)
	}
	return m, nil
}

func (a addressee) recipient(shared header) (r recipient, err error) {
	if r.wrappedKey, err = decode(a.EncryptedKey); err != nil {
		return r, malformed("its encrypted key is not base64url")
	}
	if err := r.read(a.Header, nil); err != nil {
		return r, err
	}
	r.header = shared.over(r.header)
	return r, nil
}

// readAt returns up to limit bytes.
func readAt(file *io.SectionReader, offset, limit int64) ([]byte, error) {
	data := make([]byte, max(min(limit, file.Size()-offset), 0))
	_, err := io.ReadFull(section(file, offset, file.Size()), data)
	return data, err
}

func section(file *io.SectionReader, start, end int64) *io.SectionReader {
	return io.NewSectionReader(file, start, end-start)
}

// withoutPadding serves encoders that pad, although the RFC tells them not to.
func withoutPadding(text *io.SectionReader) (*io.SectionReader, error) {
	start := max(text.Size()-2, 0)
	end, err := readAt(text, start, 2)
	return section(text, 0, start+int64(len(bytes.TrimRight(end, "=")))), err
}

func decode(text string) ([]byte, error) { return encoding.DecodeString(strings.TrimRight(text, "=")) }
