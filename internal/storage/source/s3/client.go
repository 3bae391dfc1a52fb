package s3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
)

// An option changes how the SDK makes one call.
type option = func(*awss3.Options)

// client calls the SDK for one bucket.
type client struct {
	api    *awss3.Client
	retry  remote.Retry
	bucket string
	region atomic.Pointer[string]
}

func newClient(ctx context.Context, cfg *source.Config, bucket string) (*client, error) {
	addressing, err := readAddressing(cfg.Env)
	if err != nil {
		return nil, err
	}
	verify, err := cfg.Env.Bool("S3_VERIFY_SSL", true)
	if err != nil {
		return nil, err
	}
	cfg.HTTP.TLS.InsecureSkipVerify = !verify
	credentials, profileRegion, err := findCredentials(ctx, cfg, addressing.region)
	if err != nil {
		return nil, err
	}
	c := &client{retry: cfg.Retry, bucket: bucket}
	c.region.Store(new(cmp.Or(addressing.region, profileRegion, defaultRegion)))
	c.api = awss3.New(awss3.Options{
		Credentials: credentials,
		HTTPClient:  sender(cfg.NewClient()),
		APIOptions:  []func(*middleware.Stack) error{omitExtras},
		// The transfer engine retries and verifies, in the same way for every store.
		Retryer:                    aws.NopRetryer{},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	}, addressing.apply)
	return c, nil
}

// sender turns a refusal into an error before the SDK sees it. The SDK would read an error's body
// without a limit, and its errors do not say whether or when to try again.
func sender(client *http.Client) smithyhttp.ClientDoFunc {
	return func(req *http.Request) (*http.Response, error) {
		req.Header.Set("User-Agent", remote.UserAgent())
		return remote.Do(client, req, explain)
	}
}

// omitExtras removes two things that the SDK adds and S3 does not need. Some stores refuse the query
// parameter x-id. Others, such as Google's, rewrite Accept-Encoding, which breaks the signature.
func omitExtras(stack *middleware.Stack) error {
	if _, err := stack.Finalize.Remove("DisableAcceptEncodingGzip"); err != nil {
		return err
	}
	return stack.Build.Add(middleware.BuildMiddlewareFunc("OmitOperationID", omitOperationID), middleware.After)
}

func omitOperationID(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (middleware.BuildOutput, middleware.Metadata, error) {
	if u := in.Request.(*smithyhttp.Request).URL; u.Query().Has("x-id") {
		query := u.Query()
		query.Del("x-id")
		u.RawQuery = query.Encode()
	}
	return next.HandleBuild(ctx, in)
}

// call runs an operation, which must pass its option on to the SDK. If the store answers that the
// bucket is in another region, call remembers that region and runs the operation again.
func (c *client) call(operation func(region option) error) error {
	region := *c.region.Load()
	err := operation(inRegion(region))
	if refusal, ok := errors.AsType[*remote.Refusal](err); ok {
		actual := cmp.Or(refusal.Header.Get("X-Amz-Bucket-Region"), parseError(refusal).Region)
		if actual != region && regionName.MatchString(actual) {
			c.region.Store(&actual)
			err = operation(inRegion(actual))
		}
	}
	return unwrapSDKError(err)
}

// inRegion signs for the region as it is spelled. The SDK's own setting must be a DNS label, but a
// store other than Amazon's may have a region with an underscore.
func inRegion(region string) option {
	return func(o *awss3.Options) {
		o.Region = strings.ReplaceAll(region, "_", "-")
		awss3.WithSigV4SigningRegion(region)(o)
	}
}
