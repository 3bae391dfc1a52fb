package jwe

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"slices"
)

var stringValueStart = regexp.MustCompile(`^\s*:\s*"`)

// splitJSON cuts the ciphertext out of the object, and leaves the small rest to encoding/json. The members
// may come in any order. Some encoders sort them, which puts the header after the ciphertext.
func splitJSON(file *io.SectionReader, head []byte) (e envelope, ciphertext *io.SectionReader, err error) {
	start, found := ciphertextStart(head)
	if !found {
		return e, nil, malformed(`it is not a JSON object with a "ciphertext" in its first 256 KiB`)
	}
	end, err := nextQuote(file, start)
	if err != nil {
		return e, nil, err
	}
	tail, err := readAt(file, end, maxEnvelope+1)
	if err != nil {
		return e, nil, err
	}
	if len(tail) > maxEnvelope {
		return e, nil, malformed("more than 256 KiB follow its ciphertext")
	}
	if json.Unmarshal(slices.Concat(head[:start], tail), &e) != nil {
		return e, nil, malformed("its JSON is cut short, or is not that of a JWE")
	}
	return e, section(file, start, end), nil
}

// ciphertextStart returns the offset after the quote that opens the ciphertext.
func ciphertextStart(head []byte) (offset int64, found bool) {
	members := json.NewDecoder(bytes.NewReader(head))
	for _, err := members.Token(); err == nil && members.More(); err = members.Decode(new(json.RawMessage)) {
		name, err := members.Token()
		if err != nil {
			break
		}
		if name == "ciphertext" {
			opening := stringValueStart.Find(head[members.InputOffset():])
			return members.InputOffset() + int64(len(opening)), opening != nil
		}
	}
	return 0, false
}

// nextQuote returns the size of the file if there is none. Base64url needs no escapes.
func nextQuote(file *io.SectionReader, offset int64) (int64, error) {
	buf := make([]byte, min(encodedChunk, file.Size()))
	for offset < file.Size() {
		chunk := buf[:min(int64(len(buf)), file.Size()-offset)]
		if n, err := file.ReadAt(chunk, offset); n < len(chunk) {
			return 0, err
		}
		if i := bytes.IndexByte(chunk, '"'); i >= 0 {
			return offset + int64(i), nil
		}
		offset += int64(len(chunk))
	}
	return offset, nil
}
