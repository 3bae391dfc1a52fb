package transfer

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// UnknownSize is the size of an object whose server does not tell.
const UnknownSize = -1

// Object is one version of a remote file.
type Object struct {
	// Path is where the file goes, relative to the destination.
	Path       string
	Size       int64
	Executable bool
	// Version changes whenever the content does. Without one, bytes from two
	// requests cannot be joined, so the object is read in a single request.
	Version string
	// Sum is the checksum, if the listing has it.
	Sum checksum.Sum
	// FindSum, if not nil, asks the store for the checksum.
	FindSum func(ctx context.Context) (checksum.Sum, error)
	// SumInBody means that the answer to a read of the whole object carries the checksum, so FindSum is not
	// needed then.
	SumInBody bool
	// Open makes one attempt to read a range. It fails with fault.Changed rather
	// than return bytes of another version.
	Open func(ctx context.Context, r Range) (*Body, error)
	// Confirm is for a store whose reads name no version. If not nil, it is
	// called after the last byte, to fail if the object has changed.
	Confirm func(ctx context.Context) error
	// Distrust, if not nil, is called when the bytes do not match the checksum, so that Open can turn to another server.
	Distrust func()
}

// ErrChanged means that an object is no longer the version that was listed.
var ErrChanged error = fault.New(fault.Changed, "the file changed during the download")

// Range is a run of bytes. The zero Range is the whole object.
type Range struct {
	Offset, Length int64
}

// Whole reports whether r is the whole object.
func (r Range) Whole() bool { return r == Range{} }

// Header returns new request headers that ask for r.
func (r Range) Header() http.Header {
	header := http.Header{}
	if !r.Whole() {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1))
	}
	return header
}

// Body is the answer to Open.
type Body struct {
	io.ReadCloser
	// Whole is set if this is the whole object, whatever range was asked for.
	Whole bool
	// Sum is the checksum of the whole object, if it came with the answer.
	Sum checksum.Sum
}

// HTTPBody checks that resp answers a request for r of an object of this size.
// If not, it closes the body.
func HTTPBody(resp *http.Response, r Range, size int64) (*Body, error) {
	if resp.StatusCode != http.StatusPartialContent {
		if size != UnknownSize && resp.ContentLength >= 0 && resp.ContentLength != size {
			resp.Body.Close()
			return nil, resized(size, resp.ContentLength)
		}
		return &Body{ReadCloser: resp.Body, Whole: true}, nil
	}
	offset, total := ContentRange(resp)
	if offset != r.Offset {
		resp.Body.Close()
		return nil, fault.New(fault.Unknown, "the server sent the range %q when asked for byte %d onward",
			resp.Header.Get("Content-Range"), r.Offset)
	}
	if size != UnknownSize && total != UnknownSize && total != size {
		resp.Body.Close()
		return nil, resized(size, total)
	}
	return &Body{ReadCloser: resp.Body}, nil
}

// ContentRange returns where a partial answer starts and the size of the whole
// object. Either is -1 if the server does not say.
func ContentRange(resp *http.Response) (offset, total int64) {
	var last int64
	offset, total = -1, UnknownSize
	_, _ = fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &offset, &last, &total) // The total may be "*".
	return offset, max(total, UnknownSize)
}

func resized(listed, now int64) error {
	return fault.New(fault.Changed, "the file was listed with %d bytes but has %d", listed, now)
}
