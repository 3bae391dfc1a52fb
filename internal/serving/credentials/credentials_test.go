package credentials_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/credentials"
)

// secret makes a Secret from key=value pairs. A key alone has a value that must never be seen, and
// a key that starts with @ is an S3 annotation.
func secret(pairs ...string) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s", Annotations: map[string]string{}}, Data: map[string][]byte{}}
	for _, pair := range pairs {
		key, value, given := strings.Cut(pair, "=")
		if !given {
			value = "hunter2"
		}
		if annotation, found := strings.CutPrefix(key, "@"); found {
			s.Annotations["serving.kserve.io/s3-"+annotation] = value
		} else {
			s.Data[key] = []byte(value)
		}
	}
	return s
}

// describe writes NAME=value for a literal, NAME<key for a reference, and volume:path for a mount.
func describe(a credentials.Access) string {
	var parts []string
	for _, v := range a.Env {
		if v.ValueFrom != nil {
			parts = append(parts, v.Name+"<"+v.ValueFrom.SecretKeyRef.Key)
		} else {
			parts = append(parts, v.Name+"="+v.Value)
		}
	}
	for _, m := range a.Mounts {
		parts = append(parts, m.Name+":"+m.MountPath)
	}
	return strings.Join(parts, " ")
}

func TestFromAccount(t *testing.T) {
	const keys = "AWS_ACCESS_KEY_ID<AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY<AWS_SECRET_ACCESS_KEY "
	s3 := func(more ...string) *corev1.Secret {
		return secret(append(more, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")...)
	}
	cfg := settings.Defaults(settings.Installation{}).Credentials
	for _, tc := range []struct {
		secret      *corev1.Secret
		want, fault string
	}{
		{secret: s3("@endpoint= minio:9000/", "@usehttps=false"), want: keys + "S3_USE_HTTPS=false S3_ENDPOINT=minio:9000 AWS_ENDPOINT_URL=http://minio:9000"},
		{secret: s3("@endpoint=https://a", "@usehttps=0"), want: keys + "S3_USE_HTTPS=1 S3_ENDPOINT=a AWS_ENDPOINT_URL=https://a"},
		{secret: s3("S3_ENDPOINT", "AWS_DEFAULT_REGION"), want: keys + "S3_ENDPOINT<S3_ENDPOINT AWS_ENDPOINT_URL=https://$(S3_ENDPOINT) AWS_DEFAULT_REGION<AWS_DEFAULT_REGION"},
		{secret: s3("@region=$(AWS_SECRET_ACCESS_KEY)"), want: keys + "AWS_DEFAULT_REGION=$$(AWS_SECRET_ACCESS_KEY)"},
		{secret: secret("awsAccessKeyID", "awsSecretAccessKey"), want: "AWS_ACCESS_KEY_ID<awsAccessKeyID AWS_SECRET_ACCESS_KEY<awsSecretAccessKey"},
		{secret: secret("AWS_SECRET_ACCESS_KEY"), want: "AWS_SECRET_ACCESS_KEY<AWS_SECRET_ACCESS_KEY", fault: "no AWS_ACCESS_KEY_ID"},
		{
			secret: secret("gcloud-application-credentials.json"),
			want:   "GOOGLE_APPLICATION_CREDENTIALS=/var/secrets/gcloud-application-credentials.json user-gcp-sa:/var/secrets/",
		},
		{secret: secret("AZ_CLIENT_ID", "AZURE_CLIENT_ID", "AZURE_TENANT_ID"), want: "AZURE_TENANT_ID<AZURE_TENANT_ID AZURE_CLIENT_ID<AZ_CLIENT_ID"},
		{secret: secret("AZURE_STORAGE_ACCESS_KEY"), want: "AZURE_STORAGE_ACCESS_KEY<AZURE_STORAGE_ACCESS_KEY"},
		{secret: s3("S3_ENDPOINT=\uFEFFhttp://a"), want: keys + "S3_USE_HTTPS=0 S3_ENDPOINT<S3_ENDPOINT AWS_ENDPOINT_URL=$(S3_ENDPOINT)"},
		{secret: secret("https-host=\uFEFFa.example\n", "headers"), want: "a.example-headers<headers"},
		{secret: secret("https-host=https://hunter2@a.example", "headers"), fault: "bare host name"},
		{secret: secret("HDFS_NAMENODE"), want: "hdfs-secrets:/var/secrets/kserve-hdfscreds"},
		{secret: secret("HF_TOKEN"), want: "HF_TOKEN<HF_TOKEN"},
		{secret: secret("GIT_USERNAME", "GIT_PASSWORD"), want: "GIT_USERNAME<GIT_USERNAME GIT_PASSWORD<GIT_PASSWORD"},
		{secret: secret(".dockerconfigjson")},
	} {
		found := credentials.Found{Secrets: []*corev1.Secret{tc.secret}}
		access, err := credentials.FromAccount(cfg, found)
		assert.Equal(t, tc.want, describe(access))
		if tc.fault == "" {
			assert.NoError(t, err, tc.want)
		} else {
			assert.ErrorContains(t, err, tc.fault)
		}
		assert.NotContains(t, fmt.Sprint(err, credentials.Outlines(found, access)), "hunter2")
	}
}

func TestARoleNeedsNoKeys(t *testing.T) {
	cfg := settings.Defaults(settings.Installation{}).Credentials
	cfg.S3.Region, cfg.S3.VerifySSL = "default", "1"
	access, err := credentials.FromAccount(cfg, credentials.Found{AccountAnnotations: map[string]string{
		"eks.amazonaws.com/role-arn": "arn", "serving.kserve.io/s3-region": "own",
	}})
	require.NoError(t, err)
	assert.Equal(t, "S3_VERIFY_SSL=1 AWS_DEFAULT_REGION=own", describe(access))
}

func TestFromStorageSpec(t *testing.T) {
	stored := credentials.Found{Secrets: []*corev1.Secret{secret(
		`default={"type": "s3", "bucket": "b", "secret_access_key": "hunter2", "cabundle_configmap": "ca"}`,
		`default_hdfs={"HDFS_NAMENODE": "http://n"}`, `nobucket={"type": "s3"}`, `broken={"type": hunter2}`,
		"marked=\uFEFF"+`{"type": "s3", "bucket": "b"}`, "wide=\xff\xfe{\x00}\x00",
	)}}
	absent := credentials.Found{Missing: []string{"storage-config"}}
	for _, tc := range []struct {
		found            credentials.Found
		key              string
		parameters       map[string]string
		uri, want, fault string
	}{
		{found: stored, uri: "s3://b/m", want: "STORAGE_CONFIG<default AWS_CA_BUNDLE_CONFIGMAP=ca"},
		{found: stored, parameters: map[string]string{"type": "hdfs"}, uri: "hdfs://m", want: `STORAGE_CONFIG<default_hdfs STORAGE_OVERRIDE_CONFIG={"type":"hdfs"}`},
		{found: absent, parameters: map[string]string{"type": "s3", "bucket": "c/"}, uri: "s3://c/m", want: `STORAGE_OVERRIDE_CONFIG={"bucket":"c/","type":"s3"}`},
		{found: absent, key: "main", fault: "Secret storage-config does not exist"},
		{found: stored, key: "other", fault: `no key "other"`},
		{found: stored, key: "marked", uri: "s3://b/m", want: "STORAGE_CONFIG<marked"},
		{found: stored, key: "wide", fault: "save it as UTF-8"},
		{found: stored, key: "nobucket", fault: "no bucket"},
		{found: stored, key: "broken", fault: "must hold a JSON object"},
	} {
		access, uri, err := credentials.FromStorageSpec(v1beta1.StorageSpec{Path: new("/m"), Key: &tc.key, Parameters: tc.parameters}, tc.found)
		assert.NotContains(t, fmt.Sprint(err, describe(access)), "hunter2")
		if tc.fault != "" {
			assert.ErrorContains(t, err, tc.fault)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, []string{tc.uri, tc.want}, []string{uri, describe(access)})
	}
}
