package jwe

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/subtle"
	"encoding/binary"
	"slices"
)

const (
	gcmIVSize = 12
	// maxGCMSize is where GCM's 32-bit counter ends.
	maxGCMSize = (1<<32 - 2) * aes.BlockSize
)

// gcm is AES-GCM for a message that comes in chunks. The standard library takes only whole messages, and
// does not export GHASH. But GHASH is linear, so the library's tags of the chunks add up to the message's
// tag, and no field arithmetic is needed here.
//
// For blocks X1..Xn and the hash key H, let sum(X) = X1·H^(n+1) + ... + Xn·H², where + is XOR.
//
//   - sum(X) is the library's tag for the additional data X, plus its tag for as many zeros. The mask and
//     the block of lengths are the same in both, and cancel out.
//   - If Y has m blocks, sum(X‖Y) = sum(X)·H^m + sum(Y). Y's second block has the factor H^m, so this is
//     sum(Y) after sum(X) has been added to that block.
//   - GCM's tag is mask + GHASH(M), where M is the additional data, the ciphertext and their lengths. Then
//     sum(M‖T) = (GHASH(M) + T)·H², which is zero just when T is the right tag plus the mask.
//
// The tags of the chunks share a nonce and would reveal H, so they never leave this type.
type gcm struct {
	aead    cipher.AEAD
	counter cipher.Stream
	message *Message
	size    uint64
	sum     [aes.BlockSize]byte
	// zerosTag is the tag of zerosSize zeros.
	zerosTag  []byte
	zerosSize int
}

func newGCM(key []byte, m *Message) (decrypter, error) {
	if int64(encoding.DecodedLen(int(m.ciphertext.Size()))) > maxGCMSize {
		return nil, refuse("it is larger than the 64 GiB that GCM allows; split it, or encrypt it with A256CBC-HS512")
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	// Counter 1 makes the mask, and the content starts at 2.
	g := &gcm{aead: aead, message: m, counter: cipher.NewCTR(block, slices.Concat(m.iv, []byte{0, 0, 0, 2}))}
	g.add(slices.Concat(make([]byte, 2*aes.BlockSize), padded(m.aad))) // Leading zeros change no sum.
	return g, nil
}

func (g *gcm) next(chunk []byte) {
	g.add(chunk)
	g.size += uint64(len(chunk))
	g.counter.XORKeyStream(chunk, chunk)
}

func (g *gcm) last(rest []byte) ([]byte, bool) {
	end := binary.BigEndian.AppendUint64(padded(rest), uint64(len(g.message.aad))*8)
	end = binary.BigEndian.AppendUint64(end, (g.size+uint64(len(rest)))*8)
	unmasked := g.tagOf(nil) // The tag of nothing is the mask.
	subtle.XORBytes(unmasked, unmasked, g.message.tag)
	g.add(append(end, unmasked...))
	if subtle.ConstantTimeCompare(g.sum[:], make([]byte, aes.BlockSize)) != 1 {
		return nil, false
	}
	g.counter.XORKeyStream(rest, rest)
	return rest, true
}

// add takes two or more whole blocks into the sum.
func (g *gcm) add(blocks []byte) {
	if g.zerosSize != len(blocks) {
		g.zerosSize, g.zerosTag = len(blocks), g.tagOf(make([]byte, len(blocks)))
	}
	second := blocks[aes.BlockSize : 2*aes.BlockSize]
	subtle.XORBytes(second, second, g.sum[:])
	tag := g.tagOf(blocks)
	subtle.XORBytes(second, second, g.sum[:]) // The caller still has to decrypt it.
	subtle.XORBytes(g.sum[:], tag, g.zerosTag)
}

func (g *gcm) tagOf(data []byte) []byte { return g.aead.Seal(nil, g.message.iv, nil, data) }

// padded returns a copy of data, filled up with zeros to whole blocks.
func padded(data []byte) []byte {
	return slices.Concat(data, make([]byte, -len(data)&(aes.BlockSize-1)))
}
