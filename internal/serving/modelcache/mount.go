package modelcache

import (
	"encoding/json"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/origin"
)

const (
	// MountAnnotation holds a pod's Mount. Being in the template, it changes only when the template does.
	MountAnnotation = "berth.serving.kserve.io/cache-mount"

	// versionKey is the annotation of a service's status that has its Use's Version.
	versionKey = "berth.serving.kserve.io/cache-version"
	// othersKey is the annotation of a service's status that lists the Uses of its other revisions.
	othersKey = "berth.serving.kserve.io/other-cache-uses"

	// KServe has these as labels of a service, and Berth as annotations of its status.
	nameKey      = "internal.serving.kserve.io/localmodel"
	namespaceKey = "internal.serving.kserve.io/localmodel-namespace"
	// KServe's templates have these annotations beside that label.
	sourceKey = "internal.serving.kserve.io/localmodel-sourceuri"
	claimKey  = "internal.serving.kserve.io/localmodel-pvc-name"
)

// A Use names the cache that a service or pod uses, and the group on which it does.
type Use struct {
	Cache string `json:"cache"`
	// Namespaced is true for a LocalModelNamespaceCache, which is always in its user's namespace.
	Namespaced bool `json:"namespaced,omitempty"`
	// Group is empty for the cache's first.
	Group string `json:"group,omitempty"`
	// Version is the name of the cache's version, which never changes its files.
	Version string `json:"version,omitempty"`
	// Inherited is true for a service that runs KServe's template, whose pods carry no Mount.
	Inherited bool `json:"-"`
}

// Key returns the Key of the cache, for a user in namespace.
func (u Use) Key(namespace string) string {
	if !u.Namespaced {
		namespace = ""
	}
	return StatusKey(namespace, u.Cache)
}

// A Mount is how a pod gets one of its sources from a cache.
type Mount struct {
	Use
	Copy    Copy   `json:"copy"`
	Claim   string `json:"claim"`
	SubPath string `json:"subPath,omitempty"`
	// Source is a digest, since a URI may carry a signature.
	Source string `json:"source"`
}

func sourceDigest(uri string) string { return origin.SourceID(canonical(uri)) }

// Holds reports whether uri is the source that m supplies.
func (m *Mount) Holds(uri string) bool { return m.Source == sourceDigest(uri) }

// MountOf returns the Mount that a pod or its template is marked with, or nil.
func MountOf(pod metav1.Object) *Mount {
	text, marked := pod.GetAnnotations()[MountAnnotation]
	var m Mount
	if !marked || json.Unmarshal([]byte(text), &m) != nil {
		return nil
	}
	return &m
}

// InheritedSource returns where a pod from KServe's template finds uri: on KServe's claim, if it is
// marked with a cluster cache. The folder of a namespace cache moves, so those pods download.
func InheritedSource(pod metav1.Object, uri string) string {
	marks, source, claim := pod.GetLabels(), pod.GetAnnotations()[sourceKey], pod.GetAnnotations()[claimKey]
	rest, holds := Below(source, uri)
	if marks[nameKey] == "" || marks[namespaceKey] != "" || claim == "" || !holds {
		return uri
	}
	return "pvc://" + path.Join(claim, ModelsDir, string(CopyOf("", source)), rest)
}

func (m *Mount) mark(pod *corev1.PodTemplateSpec) {
	text, _ := json.Marshal(m) // strings always marshal
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, MountAnnotation, string(text))
	metav1.SetMetaDataLabel(&pod.ObjectMeta, Label, m.Copy.ID())
}

// Record notes in a service's status the Mount of the template that it runs, which may be nil.
// That is how the cache's manager learns of its users. A label would reach the pods and restart them.
func Record(status *serving.Status, service metav1.Object, m *Mount) {
	for _, key := range []string{nameKey, namespaceKey, NodeGroupAnnotation, versionKey} {
		delete(status.Annotations, key)
	}
	if m == nil && service.GetLabels()[nameKey] == "" {
		return
	}
	if status.Annotations == nil {
		status.Annotations = map[string]string{}
	}
	if m == nil {
		status.Annotations[nameKey] = "" // overrules the label that KServe left
		return
	}
	status.Annotations[nameKey], status.Annotations[NodeGroupAnnotation] = m.Cache, m.Group
	if m.Version != "" {
		status.Annotations[versionKey] = m.Version
	}
	if m.Namespaced {
		status.Annotations[namespaceKey] = service.GetNamespace()
	}
}

// UseBy returns the cache that a service uses: as Record has it, or else as KServe labelled it.
func UseBy(service metav1.Object, status *serving.Status) (_ Use, found bool) {
	keys, use := status.Annotations, Use{Group: status.Annotations[NodeGroupAnnotation], Version: status.Annotations[versionKey]}
	if _, recorded := keys[nameKey]; !recorded {
		keys = service.GetLabels()
		use = Use{Group: service.GetAnnotations()[NodeGroupAnnotation], Inherited: keys[nameKey] != ""}
	}
	use.Cache, use.Namespaced = keys[nameKey], keys[namespaceKey] != ""
	return use, use.Cache != "" && service.GetDeletionTimestamp() == nil
}

// RecordStop is Record for a stopped service, whose versions RecordOthers notes. KServe's template has no Mount, so its label still counts.
func RecordStop(status *serving.Status, service metav1.Object) {
	if use, _ := UseBy(service, status); !use.Inherited {
		Record(status, service, nil)
	}
}

// RecordOthers follows Record with the Mounts of all revisions that may get pods. One that has none now,
// such as a stable revision that sleeps beside its canary, must still find its version later.
func RecordOthers(status *serving.Status, service metav1.Object, all []*Mount) {
	delete(status.Annotations, othersKey)
	own, _ := UseBy(service, status)
	var others []Use
	for _, m := range all {
		if m.Use != own && !slices.Contains(others, m.Use) {
			others = append(others, m.Use)
		}
	}
	if len(others) > 0 {
		text, _ := json.Marshal(others) // strings always marshal
		status.Annotations = labels.Merge(status.Annotations, labels.Set{othersKey: string(text)})
	}
}

// UsesBy returns the result of UseBy, if there is one, and those that RecordOthers has noted.
func UsesBy(service metav1.Object, status *serving.Status) (all []Use) {
	if service.GetDeletionTimestamp() != nil {
		return nil
	}
	_ = json.Unmarshal([]byte(status.Annotations[othersKey]), &all) // Most services have none.
	if own, found := UseBy(service, status); found {
		all = slices.Insert(all, 0, own)
	}
	return all
}
