// Package storage downloads a model from any supported store into a folder.
//
// A download is pinned to one version of its source, verified against whatever
// checksums the source has, and moved into the folder only when all of it has
// arrived. One that was cut short resumes when it is asked for again.
//
// Files are created with modes 0644 and 0755, less the process's umask.
package storage

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"golang.org/x/sync/semaphore"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/glob"
	"github.com/berth-serving/berth/internal/storage/signature"
)

// Client downloads models with one set of settings and credentials. It is safe
// for concurrent use, and its downloads share one limit on connections.
type Client struct {
	env         env.Vars
	secrets     []string
	filter      glob.Filter
	rules       signature.Rules
	settings    settings
	connections *semaphore.Weighted
}

// NewClient returns a client for the settings that docs/storage.md lists.
// Where vars holds no credentials, a cloud's SDK looks for the identity of the
// process.
func NewClient(vars env.Vars) (*Client, error) {
	vars, err := vars.WithSpec()
	if err != nil {
		return nil, err
	}
	c := &Client{env: vars, secrets: vars.Secrets()}
	if c.settings, err = readSettings(vars); err != nil {
		return nil, err
	}
	if c.filter, err = readFilter(vars); err != nil {
		return nil, err
	}
	if c.rules, err = origin.ParseRules(vars.Get(origin.RulesVariable)); err != nil {
		return nil, fault.New(fault.Invalid, "%w", err)
	} else if c.RequiresSignature() {
		c.filter.Always = signature.FileName
	}
	c.connections = semaphore.NewWeighted(int64(c.settings.connections))
	return c, nil
}

// Request asks for one source to be put into one folder.
type Request struct {
	// Source is a storage URI.
	Source string
	// Dest is created if it is missing. What earlier downloads put there and this one lacks is
	// removed. Other files are kept, unless one has the name of a new file.
	Dest string
	// Beside lists the other sources that belong in Dest. Their files are kept.
	Beside []string
	// Record, if not empty, is the name of the file in Dest that lists what downloads have put
	// there, in place of tree.RecordName.
	Record string
	// Durable flushes the files to disk before they get their names, for a folder
	// that is trusted after the node has lost power.
	Durable bool
	// Revision, if not empty, is the only version that will do, as an earlier Result gave it. The Hub,
	// a git server and a registry are asked for it. Any other source must still be at that version.
	Revision string
	// ByContent makes the SHA-256 of a plain URL's file its revision, here and in the Result.
	ByContent bool
	// MaxBytes, if not zero, is the most that may be fetched.
	MaxBytes int64
	// Earlier, if not nil, supplies the files that have not changed, in place of Dest. It excludes Key.
	Earlier *Earlier
	// OnVersions, if not nil, is called after the transfer with each file's version, for a later Earlier.
	OnVersions func(byPath map[string]string)
	// Key, if not nil, decrypts the files that are encrypted. See FetchKey.
	Key []byte

	// OnProgress, if not nil, is called when the transfer starts, several times a
	// second while it runs, and when it has succeeded. Calls do not overlap.
	OnProgress func(Progress)
	// OnNotice, if not nil, is told in a phrase about each retry, wait or
	// unpacking. It may be called from several goroutines at once.
	OnNotice func(string)
}

// Progress is the state of a transfer.
type Progress struct {
	// Revision is as in Result.
	Revision          string
	Files, TotalFiles int
	// TotalBytes is -1 if the source does not tell.
	Bytes, TotalBytes int64
	// Reused is how many of Bytes an earlier run had left.
	Reused int64
}

// Result describes a finished download.
type Result struct {
	// Revision is the version that was downloaded: a commit, a manifest's digest, the version of a
	// single object, or a digest of the names and versions in a folder. It is
	// empty for a local source, and for a server that gives no version.
	Revision string
	// Files and Bytes count what was put in place, after unpacking and before decryption.
	Files int
	Bytes int64
	// Fetched is how many objects the source had, and Verified how many of them
	// had a checksum to match. The others were checked by size.
	Fetched, Verified int
	// Decrypted is how many files were encrypted.
	Decrypted int
	// Signer is the name that the rules give to whoever signed the files. It is empty without rules.
	Signer string
}

// Error is the type of every error from a download or its key. Its text is one line that is
// safe to show. The errors that it wraps may not be.
type Error struct {
	Kind fault.Kind

	text  string
	cause error
}

func (e *Error) Error() string { return e.text }
func (e *Error) Unwrap() error { return e.cause }

// Download carries out a request.
func (c *Client) Download(ctx context.Context, req Request) (Result, error) {
	result, err := c.download(ctx, req)
	if err == nil {
		return result, nil
	}
	return Result{}, c.failure("cannot download "+Redact(req.Source), explainDisk(err, req.Dest))
}

// CheckSource fails as Download would for a URI that cannot be understood. It makes no request.
func (c *Client) CheckSource(uri string) error {
	if _, err := parseURI(uri); err != nil {
		return c.failure("cannot download "+Redact(uri), err)
	}
	return nil
}

func (c *Client) failure(what string, err error) error {
	return &Error{Kind: fault.KindOf(err), text: what + ": " + fault.Redact(err.Error(), c.secrets...), cause: err}
}

// explainDisk rewrites a disk error to name the destination, instead of a file in the staging folder.
func explainDisk(err error, dest string) error {
	if _, explained := errors.AsType[*fault.Error](err); explained {
		return err
	}
	switch {
	case fault.KindOf(err) == fault.DiskFull:
		return fault.New(fault.DiskFull, "the disk is full at %s", dest)
	case errors.Is(err, syscall.EROFS):
		return fault.New(fault.Invalid, "%s is on a read-only file system; mount a writable volume there", dest)
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Invalid, "user %d may not write to %s; set the pod's fsGroup or the volume's owner", syscall.Getuid(), dest)
	default:
		return err
	}
}
