package credentials

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// FromAccount refers to the Secrets of a ServiceAccount. The Access is usable even with an error,
// and then covers the Secrets that are in order.
func FromAccount(cfg settings.Credentials, found Found) (Access, error) {
	var access Access
	var faults []error
	if len(found.Missing) > 0 {
		faults = append(faults, notFound(found.Missing))
	}
	if found.AccountAnnotations[roleAnnotation] != "" {
		access.addS3Settings(cfg.S3, found.AccountAnnotations, &corev1.Secret{})
	}
	for _, secret := range found.Secrets {
		used, err := access.add(cfg, secret)
		if used {
			access.Used = append(access.Used, secret)
		}
		faults = append(faults, err)
	}
	return access, errors.Join(faults...)
}

// add recognizes a Secret by its keys. One that is for no store, such as a pull secret, is skipped.
func (a *Access) add(cfg settings.Credentials, secret *corev1.Secret) (used bool, err error) {
	has := func(keys ...string) bool { return firstKey(secret, keys...) != "" }
	switch {
	case has(cfg.S3.SecretAccessKeyName, "AWS_SECRET_ACCESS_KEY", "awsSecretAccessKey"):
		err = a.addS3(cfg.S3, secret)
	case has(cfg.GCS.FileName):
		a.mount(secret, "user-gcp-sa", "/var/secrets/")
		a.set(corev1.EnvVar{Name: "GOOGLE_APPLICATION_CREDENTIALS", Value: "/var/secrets/" + cfg.GCS.FileName})
	case has("AZ_CLIENT_ID", "AZURE_CLIENT_ID", "AZURE_ACCESS_TOKEN"):
		for _, name := range []string{"TENANT_ID", "SUBSCRIPTION_ID", "CLIENT_ID", "CLIENT_SECRET"} {
			a.refer("AZURE_"+name, secret, "AZ_"+name, "AZURE_"+name)
		}
		a.referAll(secret, "AZURE_STORAGE_ACCESS_KEY", "AZURE_ACCESS_TOKEN", "AZURE_ACCESS_EXPIRES_ON_SECONDS",
			"AZURE_ACCOUNT_NAME", "AZURE_SERVICE_URL")
	case has("AZURE_STORAGE_ACCESS_KEY"):
		a.referAll(secret, "AZURE_STORAGE_ACCESS_KEY")
	case has("https-host"):
		err = a.addHeaders(secret)
	case has("HDFS_NAMENODE"):
		a.mount(secret, "hdfs-secrets", "/var/secrets/kserve-hdfscreds")
	case has("HF_TOKEN"):
		a.referAll(secret, "HF_TOKEN")
	case has("MODELSCOPE_API_TOKEN"):
		a.referAll(secret, "MODELSCOPE_API_TOKEN")
	case has("GIT_PASSWORD"):
		a.referAll(secret, "GIT_USERNAME", "GIT_PASSWORD")
	default:
		return false, nil
	}
	return true, err
}

func (a *Access) addHeaders(secret *corev1.Secret) error {
	host := strings.ToLower(usertext.Trim(string(secret.Data["https-host"])))
	if len(validation.IsDNS1123Subdomain(host)) > 0 {
		return failure.Stall(ReasonSecretInvalid,
			"key https-host of Secret %s must be a bare host name, with no scheme, port or path", secret.Name)
	}
	a.locations = append(a.locations, host)
	if !a.refer(host+"-headers", secret, "headers") {
		return failure.Stall(ReasonSecretInvalid, "Secret %s has https-host but no headers; add that key, as a JSON object", secret.Name)
	}
	return nil
}

// refer sets a variable from the first of keys that the Secret has, and reports whether it has any.
func (a *Access) refer(name string, secret *corev1.Secret, keys ...string) bool {
	key := firstKey(secret, keys...)
	if key != "" {
		a.set(secretEnv(name, secret, key))
	}
	return key != ""
}

func (a *Access) referAll(secret *corev1.Secret, names ...string) {
	for _, name := range names {
		a.refer(name, secret, name)
	}
}

// set moves a replaced variable to the end, since $(NAME) sees only earlier ones.
func (a *Access) set(v corev1.EnvVar) {
	a.Env = append(slices.DeleteFunc(a.Env, func(e corev1.EnvVar) bool { return e.Name == v.Name }), v)
}

func (a *Access) mount(secret *corev1.Secret, volume, path string) {
	a.Volumes = append(slices.DeleteFunc(a.Volumes, func(v corev1.Volume) bool { return v.Name == volume }),
		corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name}}})
	a.Mounts = append(a.Mounts, corev1.VolumeMount{Name: volume, MountPath: path, ReadOnly: true})
}
