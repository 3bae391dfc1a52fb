package modelmount

import (
	"cmp"
	"context"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

const (
	// ReasonNoCABundle is the reason of the error for a CA bundle that is configured and absent.
	ReasonNoCABundle = "CABundleNotFound"

	sharedCAName = "global-ca-bundle"
	caKey        = "cabundle.crt"
	caVolume     = "cabundle-cert"
)

// mountCABundle gives the initializer the source's own bundle, else the cluster's.
func (j *injection) mountCABundle(c *corev1.Container) {
	cfg, access := j.settings.StorageInitializer, j.result.Access
	name := cmp.Or(access.CAConfigMap, cfg.CABundleConfigMap)
	if name == "" {
		return
	}
	if access.CAConfigMap == "" && j.namespace != j.settings.Installation.Namespace {
		name, j.result.SharedCA = sharedCAName, true
	}
	folder := cfg.CABundleMountPath
	// The owner chooses the path, and elsewhere the volume could take the place of the program that checks signatures.
	if own := path.Dir(access.CAFile); access.CAFile != "" && (signaturepolicy.RulesOf(j.pod) == "" || strings.HasPrefix(own, "/etc/") || strings.HasPrefix(own, "/var/")) {
		folder = own
	}
	podspec.AddVolume(&j.pod.Spec, corev1.Volume{Name: caVolume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}})
	podspec.AddMount(c, corev1.VolumeMount{Name: caVolume, MountPath: folder, ReadOnly: true})
	podspec.DefaultEnv(c, "CA_BUNDLE_CONFIGMAP_NAME", name)
	podspec.DefaultEnv(c, "CA_BUNDLE_VOLUME_MOUNT_POINT", folder)
}

// ShareCA copies the cluster's CA bundle into namespace, unless the copy there is current. The
// copy has no owner, since all the namespace's services mount it.
func (g Gatherer) ShareCA(ctx context.Context, to apply.Writer, namespace string) error {
	var original, shared corev1.ConfigMap
	key := client.ObjectKey{Namespace: g.Settings.Installation.Namespace, Name: g.Settings.StorageInitializer.CABundleConfigMap}
	if err := g.Objects.Get(ctx, key, &original); client.IgnoreNotFound(err) != nil {
		return err
	}
	bundle := original.Data[caKey]
	if bundle == "" {
		return failure.Stall(ReasonNoCABundle,
			"the setting storageInitializer.caBundleConfigMapName names ConfigMap %s, which is absent or has no key %s", key, caKey)
	}
	if err := g.Objects.Get(ctx, client.ObjectKey{Namespace: namespace, Name: sharedCAName}, &shared); client.IgnoreNotFound(err) != nil {
		return err
	}
	if shared.Data[caKey] == bundle {
		return nil
	}
	return to.Share(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: sharedCAName}, Data: map[string]string{caKey: bundle}})
}
