// Package jwe decrypts a JSON Web Encryption (RFC 7516) under a symmetric key. JOSE libraries hold a whole
// message in memory, several times over, and a model's file may be larger than the pod's memory. This
// package reads the ciphertext in chunks.
package jwe

import (
	"compress/flate"
	"context"
	"errors"
	"io"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/tree"
)

// ErrDamaged is wrapped by the errors that another copy of the file might not have.
var ErrDamaged = errors.New("the file is damaged")

// Message is a JWE whose ciphertext is still in its file.
type Message struct {
	recipients   []recipient
	aad, iv, tag []byte
	// ciphertext is in base64url, without padding.
	ciphertext *io.SectionReader
}

// recipient is one way to the key of the content.
type recipient struct {
	header
	wrappedKey []byte
}

// Size is about that of the plaintext, unless that is compressed.
func (m *Message) Size() int64 { return m.ciphertext.Size() / 4 * 3 }

// Decrypt writes the plaintext to out. Its tag comes last, so nothing that was written may be used unless
// Decrypt returns nil. A compressed plaintext may expand to limit bytes.
func (m *Message) Decrypt(ctx context.Context, out io.Writer, key []byte, limit int64) error {
	r, contentKey, err := m.unwrap(key)
	if err != nil {
		return err
	}
	plain, err := m.open(ctx, r, contentKey)
	if err != nil {
		return err
	}
	if r.Zip == "" {
		_, err = io.CopyBuffer(struct{ io.Writer }{out}, plain, make([]byte, min(m.Size()+1, chunkSize))) // A file would copy in small pieces.
		return err
	}
	// A first pass keeps forged data from the decompressor, whose errors would also hide a wrong key.
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return err
	}
	if plain, err = m.open(ctx, r, contentKey); err != nil {
		return err
	}
	return inflate(out, plain, limit)
}

func inflate(out io.Writer, plain *plaintext, limit int64) error {
	n, err := io.Copy(out, io.LimitReader(flate.NewReader(plain), limit+1))
	if _, corrupt := errors.AsType[flate.CorruptInputError](err); corrupt || errors.Is(err, io.ErrUnexpectedEOF) {
		return refuse("its header says that it is compressed, but its content is not DEFLATE; encrypt it again")
	} else if err != nil {
		return err
	}
	if n > limit {
		return fault.New(fault.Unsafe, "it expands to more than %s; raise STORAGE_MAX_EXPANSION if that is right", tree.Size(limit))
	}
	_, err = io.Copy(io.Discard, plain) // The decompressor may stop before the tag has been checked.
	return err
}

func refuse(format string, args ...any) error { return fault.New(fault.Undecrypted, format, args...) }

func malformed(reason string) error {
	return refuse("%w or is no JWE: %s", ErrDamaged, reason)
}
