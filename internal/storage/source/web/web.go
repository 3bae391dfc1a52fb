// Package web reads one file from an HTTP or HTTPS server.
package web

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/berth-serving/berth/internal/storage/archive"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

// List returns the file at u.
func List(ctx context.Context, cfg *source.Config, u *url.URL) (source.Listing, error) {
	header, err := cfg.Env.Header(u.Hostname() + "-headers")
	if err != nil {
		return source.Listing{}, err
	}
	if header.Get("Accept-Encoding") == "" {
		header.Set("Accept-Encoding", "identity")
	}
	client := cfg.NewClient()
	// The links that SharePoint and OneDrive share set a cookie, and redirect to where it is needed.
	if client.Jar, err = cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List}); err != nil {
		return source.Listing{}, err
	}
	f := &file{name: path.Base(u.Path), location: remote.Location{Client: client, URL: u, Header: header}}
	if err := f.describe(ctx, cfg); err != nil {
		return source.Listing{}, err
	}
	object := transfer.Object{Path: f.name, Size: f.size, Version: f.version, Open: f.open}
	if f.version != "" {
		object.Version += selection(u)
	}
	listing := source.Single(object)
	if listing.Format = archive.FormatOf(u.Path); listing.Format == "" {
		listing.Format = archive.FormatOf(u.RawQuery) // as in /download?file=model.zip
	}
	if listing.Format == "" && f.gzipped { // An object store sends the coding that a file was stored with, asked or not.
		listing.Format = archive.Gzip
	}
	return listing, nil
}

var signingParameter = regexp.MustCompile(`(?i)^(sig|signature|expires|se|st|policy|key-pair-id|x-amz-.*|x-goog-.*)(=|$)`)

// selection hashes the query parameters that may select the file. Two files behind one path can have the
// same size, date and ETag, and one must not resume from the other. Signature parameters are left out,
// since signing again does not change the file.
func selection(u *url.URL) string {
	query := strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), signingParameter.MatchString), "&")
	if query == "" {
		return ""
	}
	return fmt.Sprintf(" %.8x", sha256.Sum256([]byte(query)))
}

type file struct {
	name     string
	location remote.Location
	size     int64
	version  string
	gzipped  bool
}

// describe finds the file's size and version. Some servers, such as MLflow, make up a new version
// for each request. The file then counts as having none, and is read in one request.
func (f *file) describe(ctx context.Context, cfg *source.Config) error {
	probe := func() error { return f.probe(ctx) }
	if err := cfg.Retry.Do(ctx, probe); err != nil || cfg.Changes == 0 {
		return err
	}
	size, version := f.size, f.version
	if err := cfg.Retry.Do(ctx, probe); err != nil {
		return err
	}
	if f.version != version || cfg.Changes > 1 { // Replicas behind one address may each have their own.
		f.version = ""
	}
	if f.size != size {
		f.size, f.version = transfer.UnknownSize, ""
	}
	return nil
}

// probe asks for the first byte, which shows the size, the version and whether
// ranges work. A HEAD would not do: a signed URL is signed for GET.
func (f *file) probe(ctx context.Context) error {
	resp, err := f.location.Get(ctx, transfer.Range{Length: 1}.Header())
	if remote.Status(err) == http.StatusRequestedRangeNotSatisfiable { // It is empty.
		f.size = transfer.UnknownSize
		return nil
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") && !strings.Contains(path.Ext(f.name), "htm") {
		return fault.New(fault.Invalid, "the server sent a web page, perhaps one to sign in on; use the address of the file itself")
	}
	f.gzipped = strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip")
	switch resp.StatusCode {
	case http.StatusPartialContent:
		_, f.size = transfer.ContentRange(resp)
		f.version = versionOf(resp.Header)
	case http.StatusOK:
		f.size = resp.ContentLength
	default:
		return fault.New(fault.NotFound, "the server sent no file (HTTP %d)", resp.StatusCode)
	}
	return nil
}

// versionOf returns a validator that is good for joining ranges. A weak ETag
// is not (RFC 9110, section 13.1.5).
func versionOf(header http.Header) string {
	if etag := header.Get("ETag"); etag != "" && !strings.HasPrefix(etag, "W/") {
		return etag
	}
	return header.Get("Last-Modified")
}

// open compares versions itself, since many servers ignore If-Match.
func (f *file) open(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
	resp, err := f.location.Get(ctx, r.Header())
	if err != nil {
		return nil, err
	}
	if f.version != "" && versionOf(resp.Header) != f.version {
		resp.Body.Close()
		return nil, transfer.ErrChanged
	}
	return transfer.HTTPBody(resp, r, f.size)
}
