package storage

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/source/azure"
	"github.com/berth-serving/berth/internal/storage/source/gcs"
	"github.com/berth-serving/berth/internal/storage/source/s3"
)

// A Folder is a place in a blob store to which small objects are written. It is safe for concurrent use.
type Folder struct {
	uri, prefix string
	put         source.Put
	retry       remote.Retry
	secrets     []string
}

// OpenFolder returns the folder s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or
// abfs://CONTAINER@HOST/PREFIX. It can be used for as long as ctx lasts.
func (c *Client) OpenFolder(ctx context.Context, uri string) (*Folder, error) {
	trust, err := remote.NewTLSConfig(c.env)
	if err != nil {
		return nil, err
	}
	s := c.settings
	cfg := &source.Config{Env: c.env, HTTP: remote.Options{TLS: trust, ConnectTimeout: s.connectTimeout, ReadTimeout: s.readTimeout}}
	scheme, rest, _ := strings.Cut(strings.TrimSpace(uri), "://")
	authority, prefix, _ := strings.Cut(rest, "/")
	bucket, host, hasHost := strings.Cut(authority, "@")
	f := &Folder{
		uri: Redact(uri), prefix: source.FolderPrefix(strings.TrimLeft(prefix, "/")),
		retry: remote.Retry{Attempts: s.attempts, Backoff: s.backoff}, secrets: c.secrets,
	}
	switch scheme = strings.ToLower(scheme); {
	case scheme == "s3" && bucketName.MatchString(authority):
		f.put, err = s3.NewPut(ctx, cfg, bucket)
	case scheme == "gs" && bucketName.MatchString(authority):
		f.put, err = gcs.NewPut(ctx, cfg, bucket)
	case (scheme == "abfs" || scheme == "abfss") && hasHost && bucketName.MatchString(bucket):
		f.put, err = azure.NewPut(cfg, bucket, host)
	default:
		err = fault.New(fault.Invalid, "it is not s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or abfs://CONTAINER@HOST/PREFIX")
	}
	if err != nil {
		return nil, f.explain(err)
	}
	return f, nil
}

// Put writes an object, and tries again while the store is unavailable.
func (f *Folder) Put(ctx context.Context, name string, data []byte) error {
	if err := f.retry.Do(ctx, func() error { return f.put(ctx, f.prefix+name, data) }); err != nil {
		return f.explain(err)
	}
	return nil
}

func (f *Folder) explain(err error) error {
	text := fmt.Sprintf("cannot write to %s: %s", f.uri, fault.Redact(err.Error(), f.secrets...))
	return &Error{Kind: fault.KindOf(err), text: text, cause: err}
}
