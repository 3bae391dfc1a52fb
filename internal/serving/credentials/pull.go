package credentials

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	pullVolume = "model-pull-secrets"
	// pullDir is outside /var/secrets, where another Secret may be mounted read-only.
	pullDir = "/var/run/berth/pull-secrets"
)

// PullSecrets names the Secrets that may open a registry.
type PullSecrets []string

// FindPullSecrets returns those of a pod, and then those of its ServiceAccount.
func FindPullSecrets(ctx context.Context, from Getter, namespace string, pod *corev1.PodSpec) (found PullSecrets, _ error) {
	var account corev1.ServiceAccount
	if _, err := get(ctx, from, namespace, cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default"), &account); err != nil {
		return nil, err
	}
	for _, ref := range slices.Concat(pod.ImagePullSecrets, account.ImagePullSecrets) {
		if len(validation.IsDNS1123Subdomain(ref.Name)) == 0 && !slices.Contains(found, ref.Name) {
			found = append(found, ref.Name)
		}
		if len(found) > maxSecrets {
			return nil, failure.Stall(ReasonSecretInvalid, "the pod and its ServiceAccount list more than %d imagePullSecrets; keep those that the model needs", maxSecrets)
		}
	}
	return found, nil
}

// Mount gives c the Secrets as files. One that is missing is left out, as the kubelet leaves it out of a pull.
func (s PullSecrets) Mount(pod *corev1.PodSpec, c *corev1.Container) {
	if len(s) == 0 {
		return
	}
	files := &corev1.ProjectedVolumeSource{}
	for i, name := range s {
		// The numbers keep the order in which the Secrets are tried.
		file := fmt.Sprintf("%02d-%.200s", i, name)
		files.Sources = append(files.Sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: name}, Optional: new(true),
			Items: []corev1.KeyToPath{{Key: corev1.DockerConfigJsonKey, Path: file + corev1.DockerConfigJsonKey}, {Key: corev1.DockerConfigKey, Path: file + corev1.DockerConfigKey}},
		}})
	}
	podspec.AddVolume(pod, corev1.Volume{Name: pullVolume, VolumeSource: corev1.VolumeSource{Projected: files}})
	podspec.AddMount(c, corev1.VolumeMount{Name: pullVolume, MountPath: pullDir, ReadOnly: true})
	podspec.DefaultEnv(c, origin.PullSecretsVariable, pullDir)
}
