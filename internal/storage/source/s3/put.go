package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/berth-serving/berth/internal/storage/source"
)

// NewPut returns a writer of objects to bucket.
func NewPut(ctx context.Context, cfg *source.Config, bucket string) (source.Put, error) {
	c, err := newClient(ctx, cfg, bucket)
	if err != nil {
		return nil, err
	}
	return c.put, nil
}

func (c *client) put(ctx context.Context, key string, data []byte) error {
	sum := md5.Sum(data) // A bucket with Object Lock, as is usual for audit logs, requires it.
	return c.call(func(region option) error {
		_, err := c.api.PutObject(ctx, &awss3.PutObjectInput{
			Bucket: &c.bucket, Key: &key, Body: bytes.NewReader(data), ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])),
		}, region)
		return err
	})
}
