package s3

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

// askForChecksum requests the checksum that the uploader stored. Setting GetObjectInput.ChecksumMode
// would also make the SDK hash the body, which the transfer engine does already.
var askForChecksum = awss3.WithAPIOptions(smithyhttp.SetHeaderValue("X-Amz-Checksum-Mode", string(types.ChecksumModeEnabled)))

func (c *client) stat(ctx context.Context, key string) (object transfer.Object, err error) {
	err = c.retry.Do(ctx, func() error {
		header, size, err := c.head(ctx, key, nil)
		if err != nil {
			return err
		}
		object = c.object(key, header.Get("ETag"), size)
		object.Sum, object.FindSum = sumOf(header), nil
		return nil
	})
	return object, err
}

func (c *client) object(key, etag string, size int64) transfer.Object {
	var ifMatch *string
	if etag = strings.Trim(etag, `"`); etag != "" {
		ifMatch = new(`"` + etag + `"`)
	}
	return transfer.Object{
		Path: key, Size: size, Version: etag, SumInBody: true,
		FindSum: func(ctx context.Context) (checksum.Sum, error) {
			header, _, err := c.head(ctx, key, ifMatch)
			if err != nil {
				return checksum.Sum{}, err
			}
			return sumOf(header), nil
		},
		Open: func(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
			resp, err := c.get(ctx, key, ifMatch, r) //nolint:bodyclose // The engine closes it.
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

func (c *client) head(ctx context.Context, key string, ifMatch *string) (header http.Header, size int64, err error) {
	in := &awss3.HeadObjectInput{Bucket: &c.bucket, Key: &key, IfMatch: ifMatch, ChecksumMode: types.ChecksumModeEnabled}
	err = c.call(func(region option) error {
		out, err := c.api.HeadObject(ctx, in, region)
		if err == nil {
			resp := rawResponse(out.ResultMetadata)
			header, size = resp.Header, resp.ContentLength
		}
		return err
	})
	return header, size, err
}

func (c *client) get(ctx context.Context, key string, ifMatch *string, r transfer.Range) (resp *http.Response, err error) {
	in := &awss3.GetObjectInput{Bucket: &c.bucket, Key: &key, IfMatch: ifMatch}
	var options []option
	if r.Whole() {
		options = append(options, askForChecksum)
	} else {
		in.Range = new(r.Header().Get("Range"))
	}
	err = c.call(func(region option) error {
		out, err := c.api.GetObject(ctx, in, append(options, region)...)
		if err == nil {
			resp = rawResponse(out.ResultMetadata).Response
		}
		return err
	})
	return resp, err
}

// rawResponse returns the HTTP response behind a result, so that ranges are checked by the same code for every store.
func rawResponse(result middleware.Metadata) *smithyhttp.Response {
	return awsmiddleware.GetRawResponse(result).(*smithyhttp.Response)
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
