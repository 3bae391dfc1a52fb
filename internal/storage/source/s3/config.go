package s3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
)

const defaultRegion = "us-east-1"

var (
	// publicEndpoint matches Amazon's ordinary endpoints, which follow the region.
	publicEndpoint = regexp.MustCompile(`^s3(?:[.-]([a-z]{2}(?:-[a-z]+)+-\d+))?\.amazonaws\.com(?:\.cn)?$`)
	regionName     = regexp.MustCompile(`^[\w-]+$`)
)

// addressing decides where a bucket is reached.
type addressing struct {
	// endpoint is nil for Amazon's public endpoints.
	endpoint            *url.URL
	region              string
	virtual, accelerate bool
}

func readAddressing(vars env.Vars) (a addressing, err error) {
	secure, secureErr := vars.Bool("S3_USE_HTTPS", true)
	virtual, virtualErr := vars.Bool("S3_USER_VIRTUAL_BUCKET", false)
	accelerate, accelerateErr := vars.Bool("S3_USE_ACCELERATE", false)
	if err := cmp.Or(secureErr, virtualErr, accelerateErr); err != nil {
		return a, err
	}
	a = addressing{region: vars.Get("AWS_REGION", "AWS_DEFAULT_REGION"), virtual: virtual, accelerate: accelerate}
	if a.region != "" && !regionName.MatchString(a.region) {
		return a, fault.New(fault.Invalid, "the S3 region %q is not a name such as us-east-1", a.region)
	}
	endpoint := vars.Get("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT")
	if endpoint == "" {
		return a, nil
	}
	scheme := "https"
	if !secure {
		scheme = "http"
	}
	if a.endpoint, err = remote.ParseEndpoint("the S3 endpoint", endpoint, scheme); err != nil {
		return a, err
	}
	if m := publicEndpoint.FindStringSubmatch(a.endpoint.Host); m != nil {
		a.endpoint, a.region = nil, cmp.Or(m[1], a.region)
	}
	return a, nil
}

// apply sets the SDK's options. The SDK itself puts the bucket in the path where it cannot be part of
// a host name: with an IP address, or with dots that a wildcard certificate does not cover.
func (a addressing) apply(o *awss3.Options) {
	if a.endpoint == nil {
		o.UseAccelerate = a.accelerate
		return
	}
	o.BaseEndpoint, o.UsePathStyle = new(a.endpoint.String()), !a.virtual
}

// domainOf returns the domain of a region's partition, from the SDK's own table.
func domainOf(region string) string {
	endpoint, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(context.Background(), sts.EndpointParameters{Region: &region})
	if domain, regional := strings.CutPrefix(endpoint.URI.Host, "sts."+region+"."); err == nil && regional {
		return domain
	}
	return "amazonaws.com"
}

// findCredentials returns nil for anonymous access. It also returns the region
// of the AWS profile, if it came to reading one.
func findCredentials(ctx context.Context, cfg *source.Config, region string) (aws.CredentialsProvider, string, error) {
	if anonymous, err := cfg.Env.Bool("awsAnonymousCredential", false); err != nil || anonymous {
		return nil, "", err
	}
	id, secret := cfg.Env.Get("AWS_ACCESS_KEY_ID"), cfg.Env.Get("AWS_SECRET_ACCESS_KEY")
	if (id == "") != (secret == "") {
		return nil, "", fault.New(fault.Invalid, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be set together")
	}
	if id != "" {
		return credentials.NewStaticCredentialsProvider(id, secret, cfg.Env.Get("AWS_SESSION_TOKEN")), "", nil
	}
	loaded, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region),
		config.WithDefaultRegion(defaultRegion),
		config.WithLogger(logging.Nop{}),
		config.WithServiceOptions(keepSTSOffS3),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(cfg.HTTP.ReadTimeout).WithTransportOptions(
			func(t *http.Transport) { t.TLSClientConfig = cfg.HTTP.TLS.Clone() })),
	)
	if err != nil {
		return nil, "", fault.New(fault.Invalid, "cannot read the AWS configuration: %w", err)
	}
	return withExplainedErrors(loaded.Credentials), loaded.Region, nil
}

func withExplainedErrors(provider aws.CredentialsProvider) aws.CredentialsProviderFunc {
	return func(ctx context.Context) (aws.Credentials, error) {
		found, err := provider.Retrieve(ctx)
		if err != nil {
			return found, credentialsError(err)
		}
		return found, nil
	}
}

// keepSTSOffS3 undoes a side effect of AWS_ENDPOINT_URL, which is meant for S3
// but applies to every service. Other stores do serve STS at their S3 address.
func keepSTSOffS3(_ string, options any) {
	o, ok := options.(*sts.Options)
	if !ok || o.BaseEndpoint == nil {
		return
	}
	host := *o.BaseEndpoint
	if amazons := strings.Contains(host, ".amazonaws.com") || strings.Contains(host, "."+domainOf(o.Region)); amazons && !strings.Contains(host, "sts") {
		o.BaseEndpoint = nil
	}
}

func credentialsError(err error) error {
	// The instance's metadata service is the last link of the chain.
	if strings.Contains(err.Error(), "EC2 IMDS") {
		return fault.New(fault.Denied, "no S3 credentials were found; provide AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "+
			"or a role, or for a public bucket set awsAnonymousCredential to true")
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return remote.NetworkError(err)
	}
	return fault.New(fault.Denied, "cannot get AWS credentials: %w", err)
}
