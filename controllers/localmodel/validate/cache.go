// Package validate holds the rules for caches and node groups, and the webhooks that apply them.
package validate

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// Each node's LocalModelNode repeats a cache's source and credentials, and must stay small.
const (
	maxURI        = 4096
	maxParameters = 4096
	maxGroups     = 64
)

var (
	remoteURI  = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*)://[^/]`)
	notFetched = []string{"pvc", "oci", "file"}
)

// Cache returns the webhook for one of the two kinds of cache. It reads live, so that a group and
// its caches can be applied together.
func Cache[T any, P admit.Object[T]](live client.Reader) *admission.Webhook {
	edits := admit.Validator(func(ctx context.Context, _, obj P) (admit.Verdict, error) {
		return check(ctx, live, modelcache.From(obj))
	})
	return &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		if req.Operation != admissionv1.Delete {
			return edits.Handler.Handle(ctx, req)
		}
		obj := P(new(T))
		decode.Lenient(req.OldObject.Raw, obj, nil)
		c := modelcache.From(obj)
		switch user, err := firstUser(ctx, live, c); {
		case err != nil:
			return admission.Errored(http.StatusInternalServerError, err)
		case user != "":
			return admission.Denied(fmt.Sprintf("%s is in use by %s; delete that service, or give it the annotation %s", c, user, modelcache.DisableAnnotation))
		}
		return admission.Allowed("")
	})}
}

// Spec checks the rules that need no other object. The controller calls it too, for a cache that was
// stored without the webhook.
func Spec(spec *v1alpha1.LocalModelCacheSpec) (errs field.ErrorList) {
	at := field.NewPath("spec")
	// The URI is never repeated, since it may hold a signature.
	if uri := remoteURI.FindStringSubmatch(strings.TrimSpace(spec.SourceModelURI)); uri == nil || slices.Contains(notFetched, strings.ToLower(uri[1])) {
		errs = append(errs, field.Invalid(at.Child("sourceModelUri"), field.OmitValueType{},
			"must be a source that is downloaded, such as hf://owner/name or s3://bucket/path"))
	} else if len(spec.SourceModelURI) > maxURI {
		errs = append(errs, field.TooLong(at.Child("sourceModelUri"), "", maxURI))
	}
	if spec.ModelSize.Sign() <= 0 {
		errs = append(errs, field.Invalid(at.Child("modelSize"), spec.ModelSize.String(), "must be the space that the model needs, such as 16Gi"))
	}
	if len(spec.NodeGroups) > maxGroups {
		return append(errs, field.TooMany(at.Child("nodeGroups"), len(spec.NodeGroups), maxGroups))
	}
	name := func(at *field.Path, value, kind string) {
		if len(validation.IsDNS1123Subdomain(value)) > 0 {
			errs = append(errs, field.Invalid(at, value, "must be the name of a "+kind))
		}
	}
	for i, group := range spec.NodeGroups {
		name(at.Child("nodeGroups").Index(i), group, "LocalModelNodeGroup")
	}
	if spec.ServiceAccountName != "" {
		name(at.Child("serviceAccountName"), spec.ServiceAccountName, "ServiceAccount")
	}
	if s := spec.Storage; s != nil && (len(fmt.Sprint(s.Parameters)) > maxParameters || (s.Key != nil && len(*s.Key) > maxParameters)) {
		errs = append(errs, field.TooLong(at.Child("storage"), "", maxParameters))
	}
	return errs
}

// CacheSize is separate from Spec, because the controller must keep serving a stored cache that fails only
// this check.
func CacheSize(spec *v1alpha1.LocalModelCacheSpec) field.ErrorList {
	return admit.Bytes(field.NewPath("spec", "modelSize"), spec.ModelSize)
}

func check(ctx context.Context, live client.Reader, c modelcache.Cache) (v admit.Verdict, err error) {
	v.Errors = CacheSize(c.Spec)
	if errs := Spec(c.Spec); len(errs) > 0 {
		return admit.Verdict{Errors: append(v.Errors, errs...)}, nil
	}
	if s := c.Spec.Storage; s != nil && s.Key == nil {
		v.Warnings = append(v.Warnings, "spec.storage has no effect without spec.storage.key")
	}
	for i, name := range c.Spec.NodeGroups {
		var group v1alpha1.LocalModelNodeGroup
		at := field.NewPath("spec", "nodeGroups").Index(i)
		switch err := live.Get(ctx, client.ObjectKey{Name: name}, &group); {
		case apierrors.IsNotFound(err) && c.GetNamespace() != "":
			v.Errors = append(v.Errors, field.Invalid(at, name, "there is no such LocalModelNodeGroup; create it first"))
		case apierrors.IsNotFound(err):
			v.Warnings = append(v.Warnings, fmt.Sprintf("%s: there is no LocalModelNodeGroup %s yet", at, name))
		case err != nil:
			return v, err
		case c.Spec.ModelSize.Cmp(group.Spec.StorageLimit) > 0:
			v.Warnings = append(v.Warnings, fmt.Sprintf("spec.modelSize is more than the storageLimit of group %s, which is %s", name, &group.Spec.StorageLimit))
		}
	}
	if c.GetNamespace() != "" {
		return v, nil
	}
	var others v1alpha1.LocalModelCacheList
	err = live.List(ctx, &others)
	for _, other := range others.Items {
		if other.Name != c.GetName() && other.Spec.SourceModelURI == c.Spec.SourceModelURI && other.DeletionTimestamp == nil {
			v.Errors = append(v.Errors, field.Invalid(field.NewPath("spec", "sourceModelUri"), field.OmitValueType{},
				fmt.Sprintf("LocalModelCache %s has the same source; add the node groups to that one", other.Name)))
		}
	}
	return v, err
}

// firstUser names a service of the cache's status that still uses it, or returns "".
func firstUser(ctx context.Context, live client.Reader, c modelcache.Cache) (string, error) {
	for kind, listed := range map[string][]v1alpha1.NamespacedName{
		"InferenceService": c.Status.InferenceServices, "LLMInferenceService": c.Status.LLMInferenceServices,
	} {
		for _, name := range listed {
			service, status := emptyService(kind)
			if err := live.Get(ctx, client.ObjectKey(name), service); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
				return "", err
			}
			if slices.ContainsFunc(modelcache.UsesBy(service, status), func(use modelcache.Use) bool { return use.Key(name.Namespace) == c.Key() }) {
				return kind + " " + client.ObjectKey(name).String(), nil
			}
		}
	}
	return "", nil
}

func emptyService(kind string) (client.Object, *serving.Status) {
	if kind == "LLMInferenceService" {
		service := &v1alpha2.LLMInferenceService{}
		return service, &service.Status.Status
	}
	service := &v1beta1.InferenceService{}
	return service, &service.Status.Status
}
