package jwe

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"slices"

	josecipher "github.com/go-jose/go-jose/v4/cipher"
)

const direct = "dir"

// A wrapping is a value of "alg" other than direct.
type wrapping struct {
	keySize int
	unwrap  func(cipher.Block, recipient) ([]byte, error)
}

var wrappings = map[string]wrapping{
	"A128KW": {16, unwrapKW}, "A192KW": {24, unwrapKW}, "A256KW": {32, unwrapKW},
	"A128GCMKW": {16, unwrapGCM}, "A192GCMKW": {24, unwrapGCM}, "A256GCMKW": {32, unwrapGCM},
}

// IsKeySize reports whether some algorithm takes a key of that many bytes.
func IsKeySize(size int) bool { return slices.Contains([]int{16, 24, 32, 48, 64}, size) }

// unwrap returns the first recipient that key opens, and the key of the content.
func (m *Message) unwrap(key []byte) (recipient, []byte, error) {
	var first error
	for _, r := range m.recipients {
		contentKey, err := r.contentKey(key)
		if err == nil {
			return r, contentKey, nil
		}
		first = cmp.Or(first, err)
	}
	if len(m.recipients) > 1 {
		return recipient{}, nil, refuse("the key fits none of its %d recipients; for the first, %w", len(m.recipients), first)
	}
	return recipient{}, nil, first
}

func (r recipient) contentKey(key []byte) ([]byte, error) {
	content, known := encryptions[r.Enc]
	if !known {
		return nil, refuse(`its "enc" is %.40q; encrypt it with AES in GCM or CBC-HS mode, such as A256GCM`, r.Enc)
	}
	if r.Alg == direct {
		return key, checkSize(key, content.keySize, r.Enc)
	}
	w, known := wrappings[r.Alg]
	if !known {
		return nil, refuse(`its "alg" is %.40q; encrypt it with dir or an AES key wrap, such as A256KW`, r.Alg)
	}
	if err := checkSize(key, w.keySize, r.Alg); err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	contentKey, err := w.unwrap(block, r)
	if err != nil || len(contentKey) != content.keySize {
		return nil, refuse("it was encrypted with another key; check the resource ID")
	}
	return contentKey, nil
}

func checkSize(key []byte, want int, algorithm string) error {
	if len(key) != want {
		return refuse("its algorithm %s needs a key of %d bytes, and the key has %d; check the resource ID, and that the key is stored as raw bytes",
			algorithm, want, len(key))
	}
	return nil
}

func unwrapKW(block cipher.Block, r recipient) ([]byte, error) {
	return josecipher.KeyUnwrap(block, r.wrappedKey)
}

func unwrapGCM(block cipher.Block, r recipient) ([]byte, error) {
	iv, ivErr := decode(r.IV)
	tag, tagErr := decode(r.Tag)
	aead, err := cipher.NewGCM(block)
	if err := errors.Join(ivErr, tagErr, err); err != nil {
		return nil, err
	}
	if len(iv) != aead.NonceSize() || len(tag) != aead.Overhead() {
		return nil, errors.New("the IV or the tag has the wrong size")
	}
	return aead.Open(nil, iv, slices.Concat(r.wrappedKey, tag), nil)
}
