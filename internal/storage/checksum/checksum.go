// Package checksum holds the digests that model stores publish.
package checksum

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"

	"github.com/minio/crc64nvme"

	"github.com/berth-serving/berth/internal/storage/fault"
)

// Algorithm names a way to digest a file.
type Algorithm string

// The algorithms in use by some source.
const (
	MD5       Algorithm = "MD5"
	SHA1      Algorithm = "SHA-1"
	SHA256    Algorithm = "SHA-256"
	CRC32     Algorithm = "CRC32"
	CRC32C    Algorithm = "CRC32C"
	CRC64NVME Algorithm = "CRC64NVME"
	GitBlob   Algorithm = "git hash"
)

// New returns a hash for a file of the given size.
func (a Algorithm) New(size int64) hash.Hash {
	switch a {
	case MD5:
		return md5.New()
	case SHA1:
		return sha1.New()
	case CRC32:
		return crc32.NewIEEE()
	case CRC32C:
		return crc32.New(crc32.MakeTable(crc32.Castagnoli))
	case CRC64NVME:
		return crc64nvme.New()
	case GitBlob:
		h := sha1.New()
		_, _ = fmt.Fprintf(h, "blob %d\x00", size)
		return h
	default:
		return sha256.New()
	}
}

// Trust says how far a digest can be relied on.
type Trust int

const (
	// Binding is a digest that the store has computed or checked.
	Binding Trust = iota
	// Guessed looks like a digest and may be none, as with an S3 ETag. Only a match proves anything.
	Guessed
	// Declared was given by an uploader, and may describe what the object held before.
	Declared
)

// Sum is the digest that a file should have. The zero Sum promises nothing.
type Sum struct {
	Algorithm Algorithm
	Digest    []byte
	Trust     Trust
}

// Trusted returns s with that trust.
func (s Sum) Trusted(trust Trust) Sum {
	s.Trust = trust
	return s
}

// FromBytes returns a Sum, which is zero unless digest has the algorithm's length.
func FromBytes(algorithm Algorithm, digest []byte) Sum {
	if len(digest) == 0 || len(digest) != algorithm.New(0).Size() {
		return Sum{}
	}
	return Sum{Algorithm: algorithm, Digest: digest}
}

// FromHex returns a Sum, which is zero unless text is a digest in hexadecimal.
func FromHex(algorithm Algorithm, text string) Sum {
	digest, err := hex.DecodeString(text)
	if err != nil {
		return Sum{}
	}
	return FromBytes(algorithm, digest)
}

// FromBase64 returns a Sum, which is zero unless text is a digest in base64.
func FromBase64(algorithm Algorithm, text string) Sum {
	digest, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return Sum{}
	}
	return FromBytes(algorithm, digest)
}

// IsZero reports whether there is nothing to check.
func (s Sum) IsZero() bool { return s.Algorithm == "" }

// Check compares s with the digest of a file.
func (s Sum) Check(got []byte) error {
	if bytes.Equal(got, s.Digest) {
		return nil
	}
	var remedy string
	if s.Trust == Declared {
		remedy = "; the stored value may be out of date, so set it anew or upload the file again"
	}
	return fault.New(fault.Mismatch, "checksum mismatch: the source gives the %s as %x, but the bytes have %x%s", s.Algorithm, s.Digest, got, remedy)
}
