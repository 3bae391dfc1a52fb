package dryrun

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/controllers/llmisvc/conversion"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// inputKinds are the other projects' kinds that a controller reads, and whether they are namespaced.
var inputKinds = map[string]bool{
	"ConfigMap": true, "Secret": true, "ServiceAccount": true, "Gateway": true, "GatewayClass": false, "HTTPRoute": true, "Ingress": true, "InferencePool": true,
}

// Matters reports whether an object has any bearing on a dry run.
func Matters(obj cluster.Object) bool {
	gvk := obj.GroupVersionKind()
	_, read := inputKinds[gvk.Kind]
	_, named := kinds.Named(gvk.Kind)
	return gvk.Group == serving.GroupName || named || (read && kinds.Scheme.Recognizes(gvk))
}

// Apply is kubectl apply, with admission. An object with no namespace goes into the given one.
func (r *Run) Apply(ctx context.Context, given cluster.Object, namespace string) (_ ID, warnings []string, _ error) {
	obj, id, err := r.prepare(given, namespace)
	if err != nil {
		return id, nil, err
	}
	stored, err := r.store.get(ctx, id)
	if err != nil {
		return id, nil, err
	}
	var old cluster.Object
	if stored != nil {
		if old, err = inVersion(untyped(stored), obj.GetAPIVersion()); err == nil {
			obj, err = merge(old, obj)
		}
	}
	if kind, own := kinds.Of(given); err == nil && own {
		obj, warnings, err = r.admit(ctx, kind, old, obj)
	}
	if err == nil {
		obj, err = inVersion(obj, id.GroupVersion().String())
	}
	if err == nil {
		_, err = r.store.replace(ctx, obj)
	}
	return id, warnings, err
}

// prepare returns a copy of what a user may set of an object, once its fields are known to fit their types.
func (r *Run) prepare(given cluster.Object, namespace string) (cluster.Object, ID, error) {
	obj := given.DeepCopy()
	kind, own := kinds.Of(obj)
	if _, read := inputKinds[obj.GetKind()]; !read && (!own || !kinds.Scheme.Recognizes(obj.GroupVersionKind())) {
		return nil, ID{}, unknownKind(obj)
	}
	delete(obj.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", name)
	}
	if r.store.snapshot.cluster == nil { // An exported service would otherwise wait for its revisions.
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", serving.RestoreAnnotation)
	}
	like, _ := kinds.Scheme.New(obj.GroupVersionKind()) // It is recognized.
	data, _ := obj.MarshalJSON()                        // It came from JSON.
	read := decode.Lenient
	if own {
		read = decode.Strict // Berth knows only some fields of other kinds.
	}
	if errs := read(data, like, nil); len(errs) > 0 {
		return nil, ID{}, join(errs)
	}

	isSettings, namespaced := obj.GetKind() == "ConfigMap" && obj.GetName() == settings.ConfigMapName, kind.Namespaced || inputKinds[obj.GetKind()]
	if isSettings {
		namespace = r.store.snapshot.Home(kinds.ISVCManager, "")
	}
	if obj.SetNamespace(cmp.Or(obj.GetNamespace(), namespace)); !namespaced {
		obj.SetNamespace("")
	}
	id := IDOf(obj)
	if own {
		id.GroupVersionKind = kind.GVK()
	}
	if errs := validation.ValidateObjectMetaAccessor(obj, namespaced, validation.NameIsDNSSubdomain, field.NewPath("metadata")); len(errs) > 0 {
		return nil, id, join(errs)
	}
	switch like := like.(type) {
	case *corev1.Secret:
		return withStringData(obj, like), id, nil
	case *corev1.ConfigMap:
		if isSettings {
			return obj, id, checkSettings(like.Data)
		}
	}
	return obj, id, nil
}

func unknownKind(obj cluster.Object) error {
	kind, known := kinds.Named(obj.GetKind())
	switch {
	case !known:
		return fmt.Errorf("kind: Unsupported value: %s has no such kind", serving.GroupName)
	case kind.Name != obj.GetKind():
		return fmt.Errorf("kind: Unsupported value: write %s", kind.Name)
	}
	return fmt.Errorf("apiVersion: Unsupported value: %q: use %s", obj.GetAPIVersion(), kind.GVK().GroupVersion())
}

func join(list field.ErrorList) error { return errors.Join(list.ToAggregate().Errors()...) }

func withStringData(obj cluster.Object, secret *corev1.Secret) cluster.Object {
	for key, value := range secret.StringData {
		_ = unstructured.SetNestedField(obj.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key) // The type of data is checked.
	}
	delete(obj.Object, "stringData")
	return obj
}

func checkSettings(data map[string]string) error {
	_, faults := settings.Parse(settings.Installation{}, data)
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		errs = append(errs, faults[key])
	}
	return errors.Join(errs...)
}

func inVersion(obj cluster.Object, apiVersion string) (cluster.Object, error) {
	if obj.GetAPIVersion() == apiVersion {
		return obj, nil
	}
	data, _ := obj.MarshalJSON() // It came from JSON.
	data, err := conversion.Convert(data, apiVersion)
	if obj = new(unstructured.Unstructured); err == nil {
		err = obj.UnmarshalJSON(data)
	}
	return obj, err
}

// merge is kubectl's three-way merge. Without a record of the last apply, the file replaces the spec.
func merge(stored, given cluster.Object) (cluster.Object, error) {
	last := []byte(stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	if !json.Valid(last) {
		last, _ = json.Marshal(map[string]any{"spec": stored.Object["spec"]})
	}
	current, _ := stored.MarshalJSON() // These came from JSON.
	wanted, _ := given.MarshalJSON()
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, wanted, current)
	if err != nil {
		return nil, err
	}
	data, err := jsonpatch.MergePatch(current, patch)
	merged := &unstructured.Unstructured{}
	if err == nil {
		err = merged.UnmarshalJSON(data)
	}
	delete(merged.Object, "status")
	return merged, err
}

// admit takes an object through the API server's steps: defaults, mutation, the schema and validation.
func (r *Run) admit(ctx context.Context, kind kinds.Kind, old, obj cluster.Object) (_ cluster.Object, warnings []string, _ error) {
	schema, err := r.store.snapshot.schema(kind, obj.GroupVersionKind().Version)
	if err != nil {
		return nil, nil, err
	}
	c, err := r.controller(kind, obj.GetNamespace())
	if err != nil {
		return nil, nil, err
	}
	fillDefaults(obj.Object, schema)
	if obj, _, err = c.call(ctx, "mutate", old, obj); err == nil {
		err = conform(obj, schema)
	}
	if err != nil {
		return nil, nil, err
	}
	return c.call(ctx, "validate", old, obj)
}

// call asks the webhook for an object's kind, if there is one.
func (c *controller) call(ctx context.Context, action string, old, obj cluster.Object) (_ cluster.Object, warnings []string, err error) {
	gvk := obj.GroupVersionKind()
	hook, found := c.webhooks[fmt.Sprintf("/%s-serving-kserve-io-%s-%s", action, gvk.Version, strings.ToLower(gvk.Kind))]
	if !found {
		return obj, nil, nil
	}
	req := admissionv1.AdmissionRequest{Operation: admissionv1.Create, Kind: metav1.GroupVersionKind(gvk), Namespace: obj.GetNamespace(), Name: obj.GetName()}
	req.Object.Raw, _ = obj.MarshalJSON() // These came from JSON.
	if old != nil {
		req.Operation = admissionv1.Update
		req.OldObject.Raw, _ = old.MarshalJSON()
	}
	response := hook.Handle(ctx, admission.Request{AdmissionRequest: req})
	if !response.Allowed {
		return nil, nil, refusal(response.Result)
	}
	if len(response.Patch) > 0 {
		obj, err = patched(req.Object.Raw, response.Patch)
	}
	return obj, response.Warnings, err
}

func patched(data, patch []byte) (cluster.Object, error) {
	steps, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	if data, err = steps.Apply(data); err != nil {
		return nil, err
	}
	obj := &unstructured.Unstructured{}
	return obj, obj.UnmarshalJSON(data)
}

func refusal(status *metav1.Status) error {
	if status.Details == nil || len(status.Details.Causes) == 0 {
		return errors.New(status.Message)
	}
	var errs []error
	for _, cause := range status.Details.Causes {
		errs = append(errs, fmt.Errorf("%s: %s", cause.Field, cause.Message))
	}
	return errors.Join(errs...)
}
