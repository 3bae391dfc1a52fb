// Package credentials finds the Secrets that a download needs, and refers a container to them.
// It never copies a credential into a pod spec.
package credentials

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// Reasons why credentials cannot be used.
const (
	ReasonSecretNotFound = "SecretNotFound"
	ReasonSecretInvalid  = "SecretInvalid"
)

// KServe's manifests and its chart name different annotations for the same purpose.
var secretNameAnnotations = []string{"serving.kserve.io/storageSecretName", "serving.kserve.io/secretName"}

// maxSecrets bounds the copies that one pass holds. An account may list one large Secret many times.
const maxSecrets = 64

// Getter is the half of client.Reader that Gather needs.
type Getter interface {
	Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error
}

// A Query describes the pod that needs credentials.
type Query struct {
	Namespace      string
	ServiceAccount string
	Annotations    map[string]string
	// Storage, if set, selects an entry of the storage Secret instead of the account's Secrets.
	Storage *v1beta1.StorageSpec
}

// Found is what the cluster holds for a Query.
type Found struct {
	// AccountAnnotations are the ServiceAccount's, which may name an AWS role and S3 settings.
	AccountAnnotations map[string]string
	Secrets            []*corev1.Secret
	// Missing names the Secrets that are referred to and do not exist.
	Missing []string
}

// Gather reads what q refers to. An absent object is no error here.
func Gather(ctx context.Context, from Getter, cfg settings.Credentials, q Query) (found Found, err error) {
	named := annotatedSecret(cfg, q.Annotations)
	var wanted []string
	if q.Storage != nil {
		wanted = []string{cmp.Or(named, cfg.StorageSecretName)}
	} else {
		var account corev1.ServiceAccount
		if _, err := get(ctx, from, q.Namespace, cmp.Or(q.ServiceAccount, "default"), &account); err != nil {
			return found, err
		}
		found.AccountAnnotations = account.Annotations
		for _, ref := range account.Secrets {
			wanted = append(wanted, ref.Name)
		}
		if named != "" {
			wanted = []string{named}
		}
	}
	if len(wanted) > maxSecrets {
		return found, failure.Stall(ReasonSecretInvalid, "ServiceAccount %s lists %d secrets, and may list %d; use an account with only the model's credentials",
			cmp.Or(q.ServiceAccount, "default"), len(wanted), maxSecrets)
	}
	for _, name := range wanted {
		secret := &corev1.Secret{}
		switch exists, err := get(ctx, from, q.Namespace, name, secret); {
		case err != nil:
			return found, err
		case exists:
			found.Secrets = append(found.Secrets, secret)
		default:
			found.Missing = append(found.Missing, name)
		}
	}
	return found, nil
}

func get(ctx context.Context, from Getter, namespace, name string, into client.Object) (exists bool, err error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return false, nil // nothing can have this name
	}
	err = from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func annotatedSecret(cfg settings.Credentials, annotations map[string]string) string {
	for _, key := range append([]string{cfg.SecretNameAnnotation}, secretNameAnnotations...) {
		if name := strings.TrimSpace(annotations[key]); name != "" {
			return name
		}
	}
	return ""
}

func notFound(names []string) error {
	return failure.Stall(ReasonSecretNotFound,
		"Secret %s does not exist, so a new pod cannot download the model; create it, or remove the reference to it",
		strings.Join(names, ", "))
}

// Access is what a download container needs in order to sign in.
type Access struct {
	Env     []corev1.EnvVar
	Volumes []corev1.Volume
	Mounts  []corev1.VolumeMount
	// CAConfigMap and CAFile are the source's own CA bundle and its path, if it names them.
	CAConfigMap, CAFile string
	// Used are the Secrets that the fields above refer to.
	Used []*corev1.Secret
	// PullSecrets and Rules are only for Outlines, so that a change of the pull secrets or of the signature rules rolls out.
	PullSecrets PullSecrets
	Rules       string
	// locations are the values that were copied from them, such as a bucket or a host name.
	locations []string
}

// Describe names the Secrets in use and their versions, so that a change to one shows in a status.
func (a Access) Describe() string {
	var parts []string
	for _, secret := range a.Used {
		parts = append(parts, fmt.Sprintf("Secret %s at resourceVersion %s", secret.Name, secret.ResourceVersion))
	}
	return strings.Join(parts, ", ")
}

// Outline is the part of a Secret or account that shapes a pod: its name, keys and settings.
type Outline struct {
	Name        string            `json:"name,omitempty"`
	Keys        []string          `json:"keys,omitempty"`
	Settings    map[string]string `json:"settings,omitempty"`
	Locations   []string          `json:"locations,omitempty"`
	PullSecrets PullSecrets       `json:"pullSecrets,omitempty"`
	Rules       string            `json:"rules,omitempty"`
}

// Outlines describe the owner's credentials without their values.
func Outlines(found Found, access Access) []Outline {
	settingsIn := func(annotations map[string]string) map[string]string {
		kept := maps.Clone(annotations)
		maps.DeleteFunc(kept, func(key, _ string) bool { return !strings.HasPrefix(key, s3AnnotationPrefix) && key != roleAnnotation })
		return kept
	}
	outlines := []Outline{{Settings: settingsIn(found.AccountAnnotations), Locations: access.locations, PullSecrets: access.PullSecrets, Rules: access.Rules}}
	for _, s := range access.Used {
		outlines = append(outlines, Outline{Name: s.Name, Keys: slices.Sorted(maps.Keys(s.Data)), Settings: settingsIn(s.Annotations)})
	}
	return outlines
}

func secretEnv(name string, secret *corev1.Secret, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}, Key: key,
	}}}
}

// firstKey returns the first of keys that secret has, or "".
func firstKey(secret *corev1.Secret, keys ...string) string {
	for _, key := range keys {
		if _, present := secret.Data[key]; present {
			return key
		}
	}
	return ""
}
