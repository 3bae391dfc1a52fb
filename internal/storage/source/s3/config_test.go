package s3

import (
	"crypto/tls"
	"maps"
	"net/http"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
)

func TestBucketURL(t *testing.T) {
	for _, c := range []struct {
		vars         env.Vars
		bucket, want string
	}{
		{nil, "models", "https://models.s3.us-east-1.amazonaws.com"},
		{nil, "my.models", "https://s3.us-east-1.amazonaws.com/my.models"},
		{env.Vars{"AWS_DEFAULT_REGION": "cn-north-1"}, "models", "https://models.s3.cn-north-1.amazonaws.com.cn"},
		{env.Vars{"AWS_ENDPOINT_URL": "https://s3.amazonaws.com/", "AWS_DEFAULT_REGION": "eu-west-1"}, "models", "https://models.s3.eu-west-1.amazonaws.com"},
		{env.Vars{"S3_ENDPOINT": "s3.us-gov-west-1.amazonaws.com"}, "models", "https://models.s3.us-gov-west-1.amazonaws.com"},
		{env.Vars{"AWS_REGION": "eusc-de-east-1"}, "models", "https://models.s3.eusc-de-east-1.amazonaws.eu"},
		{env.Vars{"AWS_REGION": "us-iso-east-1"}, "models", "https://models.s3.us-iso-east-1.c2s.ic.gov"},
		{env.Vars{"S3_USE_ACCELERATE": "true"}, "models", "https://models.s3-accelerate.amazonaws.com"},
		{env.Vars{"S3_ENDPOINT": "store:9000", "S3_USE_HTTPS": "0"}, "models", "http://store:9000/models"},
		{env.Vars{"AWS_ENDPOINT_URL": "https://store/s3/"}, "models", "https://store/s3/models"},
		{env.Vars{"AWS_ENDPOINT_URL": "https://store", "S3_USER_VIRTUAL_BUCKET": "true"}, "models", "https://models.store"},
		{env.Vars{"AWS_ENDPOINT_URL": "http://10.0.0.1", "S3_USER_VIRTUAL_BUCKET": "true"}, "models", "http://10.0.0.1/models"},
	} {
		assert.Equal(t, c.want+"/key", requestFor(t, c.vars, c.bucket).URL.String())
	}
}

// requestFor returns the request that writes the object "key". Nothing is sent.
func requestFor(t *testing.T, vars env.Vars, bucket string) (req *http.Request) {
	cfg := &source.Config{Env: env.Vars{"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}, HTTP: remote.Options{TLS: &tls.Config{}}}
	maps.Copy(cfg.Env, vars)
	c, err := newClient(t.Context(), cfg, bucket)
	require.NoError(t, err)
	c.api = awss3.New(c.api.Options(), func(o *awss3.Options) {
		o.HTTPClient = smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
			req = r
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
	})
	require.NoError(t, c.put(t.Context(), "key", nil))
	return req
}

func TestSignatureSuitsOtherStores(t *testing.T) {
	signature := requestFor(t, env.Vars{"AWS_ENDPOINT_URL": "https://store", "AWS_REGION": "rack_1"}, "models").Header.Get("Authorization")
	assert.Contains(t, signature, "/rack_1/s3/")
	assert.NotContains(t, signature, "accept-encoding")
}

func TestRegionCannotChangeTheHost(t *testing.T) {
	_, err := readAddressing(env.Vars{"AWS_REGION": "x.example/"})
	assert.ErrorContains(t, err, "not a name such as us-east-1")
}

func TestSTSIsNotAskedAtAmazonsS3(t *testing.T) {
	for endpoint, kept := range map[string]bool{
		"https://s3.amazonaws.com": false, "https://sts.amazonaws.com": true,
		"https://store": true, "https://s3.eusc-de-east-1.amazonaws.eu": false,
	} {
		options := &sts.Options{BaseEndpoint: &endpoint, Region: "eusc-de-east-1"}
		keepSTSOffS3(sts.ServiceID, options)
		assert.Equal(t, kept, options.BaseEndpoint != nil, endpoint)
	}
}
