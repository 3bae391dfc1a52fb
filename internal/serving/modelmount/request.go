// Package modelmount makes a model's files appear in a pod: through a download in an init
// container, a claim, an image, or a node's cache. Controllers use it on pod templates, and the
// pod webhook on pods.
package modelmount

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

const (
	// DefaultPath is where a model's files appear.
	DefaultPath = "/mnt/models"
	// InitializerName is the name of the container that downloads.
	InitializerName = "storage-initializer"
	// ReasonInvalidURI is the reason of the error for a source that cannot be mounted.
	ReasonInvalidURI = "InvalidStorageURI"
)

// A Request says which files a pod needs. Set URI or Many, or Storage with a path.
type Request struct {
	// URI is a single source, for DefaultPath.
	URI string `json:"uri,omitempty"`
	// Many are sources with paths of their own.
	Many []v1beta1.StorageURI `json:"many,omitempty"`
	// Storage supplies the credentials and, if it has a path, the source.
	Storage *v1beta1.StorageSpec `json:"storage,omitempty"`
	// Container names the ClusterStorageContainer that downloads. Unset, the first source chooses one.
	Container string `json:"container,omitempty"`
	// Confidential has every download decrypted.
	Confidential *serving.ConfidentialSpec `json:"confidential,omitempty"`
	// Targets name the containers that read the files. The first is the model server.
	Targets []string `json:"-"`
}

// IsEmpty reports whether the pod needs no files.
func (r Request) IsEmpty() bool { return len(r.sources()) == 0 }

// sources lists what to mount. A source that Storage supplies has no URI yet.
func (r Request) sources() []v1beta1.StorageURI {
	if uri := tidy(r.URI); uri != "" || (r.Storage != nil && r.Storage.Path != nil) {
		return []v1beta1.StorageURI{{URI: uri, MountPath: DefaultPath}}
	}
	sources := slices.Clone(r.Many)
	for i, s := range sources {
		sources[i] = v1beta1.StorageURI{URI: tidy(s.URI), MountPath: path.Clean(cmp.Or(s.MountPath, DefaultPath))}
	}
	return sources
}

// URIs lists the sources.
func (r Request) URIs() (uris []string) {
	for _, s := range r.sources() {
		uris = append(uris, s.URI)
	}
	return uris
}

// Downloads reports whether the pod needs the initializer.
func (r Request) Downloads() bool {
	return slices.ContainsFunc(r.sources(), func(s v1beta1.StorageURI) bool { return isDownload(s.URI) })
}

func isDownload(uri string) bool { return !IsClaim(uri) && !IsImage(uri) }

// IsClaim reports whether a source is a PersistentVolumeClaim.
func IsClaim(uri string) bool { return scheme(tidy(uri)) == "pvc" }

// IsImage reports whether a source is an OCI image that is mounted.
func IsImage(uri string) bool {
	return slices.Contains([]string{"oci", nativeScheme}, scheme(tidy(uri)))
}

var schemePattern = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*)://`)

// tidy removes stray white space, and puts the scheme in lower case.
func tidy(uri string) string {
	return schemePattern.ReplaceAllStringFunc(strings.TrimSpace(uri), strings.ToLower)
}

// scheme returns "" for a plain path.
func scheme(uri string) string {
	if match := schemePattern.FindStringSubmatch(uri); match != nil {
		return match[1]
	}
	return ""
}

// Inputs are what the cluster holds for a Request.
type Inputs struct {
	Credentials credentials.Found
	Containers  []v1alpha1.ClusterStorageContainer
	// Cache is the copy that the pod is marked to use, or nil.
	Cache *modelcache.Mount
	// PullSecrets are found only for a request with a source in a registry.
	PullSecrets credentials.PullSecrets

	// The caller of Gather sets the rest. Without them nothing is checked, and no version is held.
	Policies signaturepolicy.Policies
	Role     Role
	Hold     modelversion.Hold
}

// A Gatherer reads Inputs.
type Gatherer struct {
	// Cache lists ClusterStorageContainers.
	Cache client.Reader
	// Objects reads ServiceAccounts, Secrets and ConfigMaps.
	Objects  credentials.Getter
	Settings *settings.Settings
}

// Gather reads what Inject needs for a pod in namespace. It reads nothing unless r downloads.
func (g Gatherer) Gather(ctx context.Context, namespace string, pod *corev1.PodTemplateSpec, r Request) (in Inputs, err error) {
	if r = r.AsConfigured(g.Settings); !r.Downloads() {
		return in, nil
	}
	var containers v1alpha1.ClusterStorageContainerList
	if err := g.Cache.List(ctx, &containers, client.UnsafeDisableDeepCopy); err != nil {
		return in, fmt.Errorf("listing ClusterStorageContainers: %w", err)
	}
	in.Containers, in.Cache = containers.Items, modelcache.MountOf(pod)
	if slices.ContainsFunc(r.URIs(), IsFetched) {
		in.PullSecrets, err = credentials.FindPullSecrets(ctx, g.Objects, namespace, &pod.Spec)
	}
	needsStore := slices.ContainsFunc(r.URIs(), func(uri string) bool { return isDownload(uri) && !IsFetched(uri) })
	if err != nil || (!needsStore && r.Storage == nil) {
		return in, err
	}
	in.Credentials, err = credentials.Gather(ctx, g.Objects, g.Settings.Credentials, credentials.Query{
		Namespace:      namespace,
		ServiceAccount: cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount),
		Annotations:    pod.Annotations,
		Storage:        r.Storage,
	})
	return in, err
}
