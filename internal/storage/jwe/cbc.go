package jwe

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"encoding/binary"
	"hash"
)

// cbc is AES-CBC with an HMAC, as in section 5.2 of RFC 7518.
type cbc struct {
	mode    cipher.BlockMode
	mac     hash.Hash
	message *Message
}

func cbcWith(newHash func() hash.Hash) func([]byte, *Message) (decrypter, error) {
	return func(key []byte, m *Message) (decrypter, error) {
		macKey, aesKey := key[:len(key)/2], key[len(key)/2:]
		block, err := aes.NewCipher(aesKey)
		if err != nil {
			return nil, err
		}
		c := &cbc{mode: cipher.NewCBCDecrypter(block, m.iv), mac: hmac.New(newHash, macKey), message: m}
		c.mac.Write(m.aad)
		c.mac.Write(m.iv)
		return c, nil
	}
}

func (c *cbc) next(chunk []byte) {
	c.mac.Write(chunk)
	c.mode.CryptBlocks(chunk, chunk)
}

// last looks at the padding only after the tag, so that it tells a forger nothing.
func (c *cbc) last(rest []byte) ([]byte, bool) {
	c.mac.Write(rest)
	c.mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(c.message.aad))*8))
	if tag := c.message.tag; !hmac.Equal(tag, c.mac.Sum(nil)[:len(tag)]) || len(rest) == 0 || len(rest)%aes.BlockSize != 0 {
		return nil, false
	}
	c.mode.CryptBlocks(rest, rest)
	padding := int(rest[len(rest)-1])
	if padding == 0 || padding > aes.BlockSize {
		return nil, false
	}
	return rest[:len(rest)-padding], true
}
