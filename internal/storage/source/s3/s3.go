// Package s3 reads from Amazon S3 and the stores that speak its protocol.
//
// The AWS SDK finds credentials and signs. The three calls that a download needs
// are made here, because the generated client would be the largest package in
// the build and has retries and checksums of its own to switch off.
package s3

import (
	"cmp"
	"context"
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

// checksumMode asks for the checksum that the uploader stored.
const checksumMode = "X-Amz-Checksum-Mode"

// List returns the object named key, or else the objects in that folder.
func List(ctx context.Context, cfg *source.Config, bucket, key string) (source.Listing, error) {
	c, err := newClient(ctx, cfg, bucket)
	if err != nil {
		return source.Listing{}, err
	}
	return source.ObjectOrFolder(key,
		func() (transfer.Object, error) { return c.stat(ctx, key) },
		func(prefix string) (source.Listing, error) { return c.list(ctx, prefix) })
}

func (c *client) stat(ctx context.Context, key string) (object transfer.Object, err error) {
	err = c.retry.Do(ctx, func() error {
		resp, err := c.do(ctx, http.MethodHead, key, nil, http.Header{checksumMode: {"ENABLED"}}, nil)
		if err != nil {
			return err
		}
		object = c.object(key, resp.Header.Get("ETag"), resp.ContentLength)
		object.Sum, object.FindSum = sumOf(resp.Header), nil
		return resp.Body.Close()
	})
	return object, err
}

// listPage is the answer to ListObjectsV2.
type listPage struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
	Contents              []struct {
		Key, ETag string
		Size      int64
	}
}

func (c *client) list(ctx context.Context, prefix string) (listing source.Listing, err error) {
	err = source.Pages(ctx, c.retry, func(token string) (string, error) {
		// XML cannot carry every character that a key can.
		query := url.Values{"list-type": {"2"}, "prefix": {prefix}, "encoding-type": {"url"}}
		if token != "" {
			query.Set("continuation-token", token)
		}
		resp, err := c.do(ctx, http.MethodGet, "", query, nil, nil)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		var page listPage
		if err := remote.DecodeXML(resp, &page); err != nil {
			return "", err
		}
		for _, item := range page.Contents {
			if key, err := url.QueryUnescape(item.Key); err == nil && page.EncodingType == "url" {
				item.Key = key
			}
			if err := listing.AddUnder(prefix, c.object(item.Key, item.ETag, item.Size)); err != nil {
				return "", err
			}
		}
		if !page.IsTruncated {
			return "", nil
		}
		if page.NextContinuationToken == "" {
			return "", fault.New(fault.Unknown, "the store cut its listing short; it must support ListObjectsV2")
		}
		return page.NextContinuationToken, nil
	})
	return listing, err
}

func (c *client) object(key, etag string, size int64) transfer.Object {
	etag = strings.Trim(etag, `"`)
	request := func(ctx context.Context, method string, r transfer.Range) (*http.Response, error) {
		header := r.Header()
		if etag != "" {
			header.Set("If-Match", `"`+etag+`"`)
		}
		if r.Whole() {
			header.Set(checksumMode, "ENABLED")
		}
		return c.do(ctx, method, key, nil, header, nil)
	}
	return transfer.Object{
		Path: key, Size: size, Version: etag, SumInBody: true,
		FindSum: func(ctx context.Context) (checksum.Sum, error) {
			resp, err := request(ctx, http.MethodHead, transfer.Range{})
			if err != nil {
				return checksum.Sum{}, err
			}
			return sumOf(resp.Header), resp.Body.Close()
		},
		Open: func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
			resp, err := request(ctx, http.MethodGet, r) //nolint:bodyclose // The engine closes it.
			if err != nil {
				return nil, err
			}
			body, err := transfer.HTTPBody(resp, r, size)
			if err == nil && body.Whole {
				body.Sum = sumOf(resp.Header)
			}
			return body, err
		},
	}
}

// sumOf picks the cheapest checksum of the whole object. That of a multipart
// upload ends in "-N" and does not decode: it needs the uploader's part sizes.
func sumOf(header http.Header) checksum.Sum {
	for _, algorithm := range []checksum.Algorithm{checksum.CRC64NVME, checksum.CRC32C, checksum.CRC32, checksum.SHA256, checksum.SHA1} {
		value := header.Get("X-Amz-Checksum-" + strings.ReplaceAll(string(algorithm), "-", ""))
		if sum := checksum.FromBase64(algorithm, value); !sum.IsZero() && header.Get("X-Amz-Checksum-Type") != "COMPOSITE" {
			return sum
		}
	}
	// The ETag is the MD5 unless the object is encrypted with a KMS or customer key. Some stores,
	// such as lakeFS, have other ETags of the same form.
	if cmp.Or(header.Get("X-Amz-Server-Side-Encryption"), "AES256") != "AES256" ||
		header.Get("X-Amz-Server-Side-Encryption-Customer-Algorithm") != "" {
		return checksum.Sum{}
	}
	return checksum.FromHex(checksum.MD5, strings.Trim(header.Get("ETag"), `"`)).Trusted(checksum.Guessed)
}
