package checksum

import (
	"context"
	"hash"
	"os"
)

const bufferSize = 256 << 10

// OfRange returns the digest of length bytes of a file, from offset on.
func OfRange(ctx context.Context, h hash.Hash, name string, offset, length int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buf := make([]byte, min(length, bufferSize))
	for end := offset + length; offset < end; {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		chunk := buf[:min(end-offset, bufferSize)]
		if _, err := file.ReadAt(chunk, offset); err != nil {
			return nil, err
		}
		h.Write(chunk)
		offset += int64(len(chunk))
	}
	return h.Sum(nil), nil
}
