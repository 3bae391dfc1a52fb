package s3

import (
	"cmp"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/storage/env"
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
		a, err := readAddressing(c.vars)
		require.NoError(t, err)
		assert.Equal(t, c.want, a.bucketURL(c.bucket, cmp.Or(a.region, defaultRegion)).String())
	}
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
