package jwe

import (
	"context"
	"crypto/aes"
	"crypto/sha256"
	"crypto/sha512"
	"io"
)

// A chunk is whole groups of base64 and whole blocks of AES, and fits a processor's cache.
const (
	encodedChunk = 128 << 10
	chunkSize    = encodedChunk / 4 * 3
)

// A decrypter works in place, on one message.
type decrypter interface {
	// next takes chunkSize bytes.
	next(chunk []byte)
	// last takes the rest, and returns its plaintext if the message's tag is right.
	last(rest []byte) (plain []byte, authentic bool)
}

// An encryption is a value of "enc".
type encryption struct {
	keySize, ivSize, tagSize int
	start                    func(key []byte, m *Message) (decrypter, error)
}

var encryptions = map[string]encryption{
	"A128GCM":       {16, gcmIVSize, aes.BlockSize, newGCM},
	"A192GCM":       {24, gcmIVSize, aes.BlockSize, newGCM},
	"A256GCM":       {32, gcmIVSize, aes.BlockSize, newGCM},
	"A128CBC-HS256": {32, aes.BlockSize, 16, cbcWith(sha256.New)},
	"A192CBC-HS384": {48, aes.BlockSize, 24, cbcWith(sha512.New384)},
	"A256CBC-HS512": {64, aes.BlockSize, 32, cbcWith(sha512.New)},
}

// plaintext reads a message's content. It ends with io.EOF only if the tag is right.
type plaintext struct {
	ctx       context.Context
	decrypter decrypter
	in        io.Reader
	left      int64
	forged    error

	encoded, decoded, unread []byte
	err                      error
}

func (m *Message) open(ctx context.Context, r recipient, key []byte) (*plaintext, error) {
	e := encryptions[r.Enc]
	if len(m.iv) != e.ivSize || len(m.tag) != e.tagSize {
		return nil, refuse("%w or is no JWE: %s needs an IV of %d bytes and a tag of %d, and it has %d and %d",
			ErrDamaged, r.Enc, e.ivSize, e.tagSize, len(m.iv), len(m.tag))
	}
	d, err := e.start(key, m)
	if err != nil {
		return nil, err
	}
	size := m.ciphertext.Size()
	p := &plaintext{
		ctx: ctx, decrypter: d, in: section(m.ciphertext, 0, size), left: size,
		encoded: make([]byte, min(size, encodedChunk)), decoded: make([]byte, min(size, chunkSize)),
		forged: refuse("%w: its content does not match its tag; upload it again", ErrDamaged),
	}
	if r.Alg == direct { // Nothing else has tested the key.
		p.forged = refuse("it was encrypted with another key, or %w; check the resource ID", ErrDamaged)
	}
	return p, nil
}

// nextChunk returns io.EOF with the last one.
func (p *plaintext) nextChunk() ([]byte, error) {
	if p.ctx.Err() != nil {
		return nil, context.Cause(p.ctx)
	}
	text := p.encoded[:min(p.left, encodedChunk)]
	if _, err := io.ReadFull(p.in, text); err != nil {
		return nil, refuse("%w: its ciphertext cannot be read: %v", ErrDamaged, err) // Wrapped, an EOF could pass for the end.
	}
	// The decoder skips line breaks, which would leave part of a block.
	n, err := encoding.Decode(p.decoded, text)
	if err != nil || encoding.EncodedLen(n) != len(text) {
		return nil, malformed("its ciphertext is not base64url on one line")
	}
	if p.left -= int64(len(text)); p.left > 0 {
		p.decrypter.next(p.decoded)
		return p.decoded, nil
	}
	plain, authentic := p.decrypter.last(p.decoded[:n])
	if !authentic {
		return nil, p.forged
	}
	return plain, io.EOF
}

func (p *plaintext) Read(into []byte) (int, error) {
	if len(p.unread) == 0 && p.err == nil {
		p.unread, p.err = p.nextChunk()
	}
	if len(p.unread) == 0 {
		return 0, p.err
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
