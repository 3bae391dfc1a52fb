package credentials

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	s3AnnotationPrefix = "serving.kserve.io/s3-"
	roleAnnotation     = "eks.amazonaws.com/role-arn"
)

var falseWords = []string{"0", "false", "no", "off"}

func (a *Access) addS3(cfg settings.S3, secret *corev1.Secret) error {
	hasID := a.refer("AWS_ACCESS_KEY_ID", secret, cfg.AccessKeyIDName, "AWS_ACCESS_KEY_ID", "awsAccessKeyID")
	a.refer("AWS_SECRET_ACCESS_KEY", secret, cfg.SecretAccessKeyName, "AWS_SECRET_ACCESS_KEY", "awsSecretAccessKey")
	a.referAll(secret, "AWS_SESSION_TOKEN")
	a.addS3Settings(cfg, secret.Annotations, secret)
	if !hasID {
		return failure.Stall(ReasonSecretInvalid, "Secret %s has a secret access key but no AWS_ACCESS_KEY_ID; add that key", secret.Name)
	}
	return nil
}

// An s3Setting is one variable and its value. If the value is a Secret's, env only refers to it.
type s3Setting struct {
	env   corev1.EnvVar
	value string
}

func (a *Access) addS3Settings(cfg settings.S3, annotations map[string]string, secret *corev1.Secret) {
	find := func(name, annotation string, fallback settings.Text) s3Setting {
		value := strings.TrimSpace(annotations[s3AnnotationPrefix+annotation])
		if stored := usertext.Trim(string(secret.Data[name])); value == "" && stored != "" {
			return s3Setting{secretEnv(name, secret, name), stored}
		}
		return literal(name, settings.Text(value).Or(string(fallback)))
	}
	a.addEndpoint(find("S3_ENDPOINT", "endpoint", cfg.Endpoint), find("S3_USE_HTTPS", "usehttps", cfg.UseHTTPS))
	file := find("AWS_CA_BUNDLE", "cabundle", cfg.CABundle)
	configMap := find("AWS_CA_BUNDLE_CONFIGMAP", "cabundle-configmap", cfg.CABundleConfigMap)
	a.CAFile, a.CAConfigMap = file.value, configMap.value
	for _, s := range []s3Setting{file, configMap} {
		if s.env.ValueFrom != nil {
			a.locations = append(a.locations, s.value)
		}
	}
	a.setIfGiven(
		find("S3_VERIFY_SSL", "verifyssl", cfg.VerifySSL),
		find("awsAnonymousCredential", "useanoncredential", cfg.Anonymous),
		find("AWS_DEFAULT_REGION", "region", cfg.Region),
		find("S3_USER_VIRTUAL_BUCKET", "usevirtualbucket", cfg.UseVirtualBucket),
		find("S3_USE_ACCELERATE", "useaccelerate", cfg.UseAccelerate),
		file, configMap,
	)
}

func (a *Access) addEndpoint(endpoint, useHTTPS s3Setting) {
	if endpoint.value == "" {
		return
	}
	scheme, host, hasScheme := strings.Cut(endpoint.value, "://")
	if scheme = strings.ToLower(scheme); hasScheme {
		useHTTPS = literal("S3_USE_HTTPS", map[bool]string{true: "0", false: "1"}[scheme == "http"])
	} else if scheme, host = "https", endpoint.value; slices.Contains(falseWords, strings.ToLower(useHTTPS.value)) {
		scheme = "http"
	}
	host = strings.TrimRight(host, "/")
	url := literal("AWS_ENDPOINT_URL", scheme+"://"+host)
	switch {
	case endpoint.env.ValueFrom == nil:
		endpoint = literal("S3_ENDPOINT", host)
	case hasScheme:
		url.env.Value = "$(S3_ENDPOINT)" // the kubelet fills it in
	default:
		url.env.Value = scheme + "://$(S3_ENDPOINT)"
	}
	if endpoint.env.ValueFrom != nil || useHTTPS.env.ValueFrom != nil {
		a.locations = append(a.locations, scheme, strconv.FormatBool(hasScheme))
	}
	a.setIfGiven(useHTTPS, endpoint, url)
}

func literal(name, value string) s3Setting {
	return s3Setting{corev1.EnvVar{Name: name, Value: podspec.Literal(value)}, value}
}

func (a *Access) setIfGiven(all ...s3Setting) {
	for _, s := range all {
		if s.value != "" {
			a.set(s.env)
		}
	}
}
