package modelpod

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// SourceAnnotation names a pod's model.
const SourceAnnotation = "internal.serving.kserve.io/storage-initializer-sourceuri"

// The rest of a source, in the form that KServe's templates have too.
const (
	storageAnnotation       = "internal.serving.kserve.io/storage-spec"
	storageKeyAnnotation    = storageAnnotation + "-key"
	storageParamsAnnotation = storageAnnotation + "-param"
	storagePathPrefix       = "<scheme-placeholder>://"

	containerAnnotation    = kservePrefix + "storage-container-name"
	confidentialAnnotation = kservePrefix + "confidential-enabled"
	resourceIDAnnotation   = kservePrefix + "confidential-resource-id"
)

// imageAnnotation pins the initializer's image, since a Knative pod is injected each time it starts.
const imageAnnotation = "berth.serving.kserve.io/initializer-image"

// mountedAnnotation is on a Knative template that has its model's volumes and containers.
const mountedAnnotation = "berth.serving.kserve.io/model-mounted"

// Defer writes a single source into pod's annotations, for the pod webhook to mount.
func Defer(pod *corev1.PodTemplateSpec, r modelmount.Request, cfg *settings.Settings) {
	set := func(key, value string) {
		if value != "" {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
	}
	set(SourceAnnotation, strings.TrimSpace(r.URI))
	if r.AsConfigured(cfg).Downloads() {
		set(imageAnnotation, cfg.StorageInitializer.Image)
	}
	set(containerAnnotation, r.Container)
	if r.Confidential != nil {
		set(confidentialAnnotation, "true")
		set(resourceIDAnnotation, r.Confidential.ResourceID)
	}
	if s := r.Storage; s != nil {
		set(storageAnnotation, "true")
		set(storageKeyAnnotation, ptr.Deref(s.Key, ""))
		if s.Path != nil {
			set(SourceAnnotation, storagePathPrefix+strings.TrimLeft(*s.Path, "/"))
		}
		if len(s.Parameters) > 0 {
			parameters, _ := json.Marshal(s.Parameters) // a map of strings always marshals
			set(storageParamsAnnotation, string(parameters))
		}
	}
}

// Deferred reads back what Defer wrote, and returns the settings to mount it with.
func Deferred(pod *corev1.PodTemplateSpec, cfg *settings.Settings) (modelmount.Request, *settings.Settings, error) {
	annotations, pinned := pod.Annotations, *cfg
	pinned.StorageInitializer.Image = cmp.Or(annotations[imageAnnotation], cfg.StorageInitializer.Image)
	r := modelmount.Request{
		URI:     annotations[SourceAnnotation],
		Targets: []string{v1beta1.ServerContainer, v1beta1.WorkerContainer, v1beta1.TransformerContainer},

		Container:    annotations[containerAnnotation],
		Confidential: modelmount.Decryption(&serving.ConfidentialSpec{Enabled: annotations[confidentialAnnotation] == "true", ResourceID: annotations[resourceIDAnnotation]}),
	}
	if annotations[storageAnnotation] != "true" {
		if _, ours := annotations[imageAnnotation]; !ours && r.Confidential == nil {
			r.URI = modelcache.InheritedSource(pod, r.URI)
		}
		return r, &pinned, nil
	}
	r.Storage = &v1beta1.StorageSpec{Key: new(annotations[storageKeyAnnotation])}
	if path, found := strings.CutPrefix(r.URI, storagePathPrefix); found {
		r.URI, r.Storage.Path = "", &path
	}
	if json.Unmarshal([]byte(cmp.Or(annotations[storageParamsAnnotation], "{}")), &r.Storage.Parameters) != nil {
		return r, nil, fmt.Errorf("the annotation %s must be a JSON object of strings", storageParamsAnnotation)
	}
	return r, &pinned, nil
}

// NameRevision returns pod with the key under which its revision's versions are held. A pod that
// downloads nothing stays as it is.
func NameRevision(pod corev1.PodTemplateSpec, key string) corev1.PodTemplateSpec {
	named := *pod.DeepCopy()
	if !modelversion.SetKey(&named.Spec, key) && pod.Annotations[imageAnnotation] == "" {
		return pod
	}
	metav1.SetMetaDataLabel(&named.ObjectMeta, modelversion.KeyLabel, key)
	return named
}

// MarkMounted tells the pod webhook that pod has its model already.
func MarkMounted(pod *corev1.PodTemplateSpec) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, mountedAnnotation, "true")
}

// NeedsWebhook reports whether pods of this template get their model only from the pod webhook.
func NeedsWebhook(pod *corev1.PodTemplateSpec) bool {
	_, complete := pod.Labels[TemplateLabel]
	hasSource := pod.Annotations[SourceAnnotation] != "" || pod.Annotations[storageAnnotation] == "true"
	return hasSource && !complete && pod.Annotations[mountedAnnotation] == "" && podspec.Container(pod.Spec.InitContainers, modelmount.InitializerName) == nil
}
