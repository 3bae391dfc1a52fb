// Package fault describes why a download failed, in a form that a program can
// act on and a person can read.
package fault

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// Kind is the class of a failure. Its values are usable as condition reasons.
type Kind string

// The kinds of failure. Only Unavailable and Changed are temporary.
const (
	Invalid     Kind = "InvalidSource"    // a URI or a setting cannot be used
	NotFound    Kind = "NotFound"         // no such bucket, key, repository or revision
	Denied      Kind = "AccessDenied"     // credentials are missing, wrong or not enough
	Gated       Kind = "Gated"            // the repository's terms have not been accepted
	Untrusted   Kind = "UntrustedServer"  // the server's certificate was not accepted
	DiskFull    Kind = "DiskFull"         // the destination has no room
	TooLarge    Kind = "ModelTooLarge"    // the source is larger than the request allows
	Mismatch    Kind = "ChecksumMismatch" // the bytes are not what the source promised
	Unsafe      Kind = "UnsafeContent"    // a name leaves the destination, or a limit is passed
	Corrupt     Kind = "CorruptArchive"   // an archive cannot be read
	Undecrypted Kind = "DecryptionFailed" // an encrypted file is damaged, or the key is not its key
	Unsigned    Kind = "SignatureRefused" // a required signature is missing, or does not cover these files
	Changed     Kind = "SourceChanged"    // a file was replaced while it was being read
	Unavailable Kind = "Unavailable"      // the network or the server failed
	Unknown     Kind = "DownloadFailed"   // anything else
)

// Error is a failure of a known kind.
type Error struct {
	Kind Kind
	// RetryAfter is how long the server asked us to wait, if it did.
	RetryAfter time.Duration

	err error
}

// New formats an error as fmt.Errorf does and gives it a kind.
func New(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// KindOf returns the kind of the outermost Error in err's chain. It returns ""
// for nil.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	switch {
	case err == nil:
		return ""
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return DiskFull
	default:
		return Unknown
	}
}
