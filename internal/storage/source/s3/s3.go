// Package s3 reads from and writes to Amazon S3 and the stores that speak its protocol. The AWS SDK
// finds credentials and makes each request. Retries and checksums are left to package transfer.
package s3

import (
	"bytes"
	"context"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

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

func (c *client) list(ctx context.Context, prefix string) (listing source.Listing, err error) {
	err = source.Pages(ctx, c.retry, func(token string) (string, error) {
		page, err := c.listPage(ctx, prefix, token)
		if err != nil {
			return "", err
		}
		for _, item := range page.Contents {
			key := aws.ToString(item.Key)
			if decoded, err := url.QueryUnescape(key); err == nil && page.EncodingType == types.EncodingTypeUrl {
				key = decoded
			}
			if err := listing.AddUnder(prefix, c.object(key, aws.ToString(item.ETag), aws.ToInt64(item.Size))); err != nil {
				return "", err
			}
		}
		return nextToken(page)
	})
	return listing, err
}

func (c *client) listPage(ctx context.Context, prefix, token string) (page *awss3.ListObjectsV2Output, err error) {
	// Keys are asked for URL-encoded, because XML cannot carry every character that a key can.
	in := &awss3.ListObjectsV2Input{Bucket: &c.bucket, Prefix: &prefix, EncodingType: types.EncodingTypeUrl}
	if token != "" {
		in.ContinuationToken = &token
	}
	err = c.call(func(region option) (err error) {
		page, err = c.api.ListObjectsV2(ctx, in, region, requireListing)
		return err
	})
	return page, err
}

func nextToken(page *awss3.ListObjectsV2Output) (string, error) {
	if !aws.ToBool(page.IsTruncated) {
		return "", nil
	}
	if token := aws.ToString(page.NextContinuationToken); token != "" {
		return token, nil
	}
	return "", fault.New(fault.Unknown, "the store cut its listing short; it must support ListObjectsV2")
}

// requireListing refuses an answer that is too large or is not a listing. The SDK has no size limit,
// and would take any other document, such as the store's web console, for an empty bucket.
func requireListing(o *awss3.Options) {
	next := o.HTTPClient
	o.HTTPClient = smithyhttp.ClientDoFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := next.Do(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		var page bytes.Buffer
		var root struct {
			XMLName xml.Name `xml:"ListBucketResult"`
		}
		resp.Body = io.NopCloser(io.TeeReader(resp.Body, &page))
		if err := remote.DecodeXML(resp, &root); err != nil {
			return nil, err
		}
		resp.Body = io.NopCloser(&page)
		return resp, nil
	})
}
