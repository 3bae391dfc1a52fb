// Package admit builds the admission webhooks of Berth's own kinds. It adds strict decoding, and lets a
// stored object be updated even if it already breaks a rule.
package admit

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-openapi/jsonpointer"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/zeros"
)

// maxSpec, in bytes, leaves room for a resource's annotations in the pod templates that are made from both.
const maxSpec = 256 << 10

// Object is a pointer to a kind's struct, which must have a field named Spec.
type Object[T any] interface {
	*T
	client.Object
}

// Verdict is what a validator found. Warnings do not refuse the object.
type Verdict struct {
	Errors   field.ErrorList
	Warnings []string
}

// Defaulter returns a mutating webhook. On creation, old is nil.
func Defaulter[T any, P Object[T]](setDefaults func(ctx context.Context, old, obj P) error) *admission.Webhook {
	return webhook(func(ctx context.Context, req admission.Request, c change[P]) admission.Response {
		if err := setDefaults(ctx, c.old, c.obj); err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
		defaulted, err := json.Marshal(c.obj)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
		response := admission.PatchResponseFromRaw(req.Object.Raw, defaulted)
		written := sync.OnceValue(func() (tree any) {
			_ = utiljson.Unmarshal(req.Object.Raw, &tree) // It has been decoded once already.
			return tree
		})
		// Everything else in the patch is an artefact of the round trip through Go. A spec that
		// nobody edited is left alone, since a change to it may restart the model.
		response.Patches = slices.DeleteFunc(response.Patches, func(op jsonpatch.Operation) bool {
			inSpec := c.specChanged && strings.HasPrefix(op.Path, "/spec") && (op.Operation != "add" || op.Value != nil) && !removesZero(op, written)
			return !inSpec && !strings.HasPrefix(op.Path, "/metadata/annotations") && !strings.HasPrefix(op.Path, "/metadata/labels")
		})
		if len(response.Patches) == 0 {
			response.PatchType = nil
		}
		return response
	})
}

// removesZero reports whether op removes a false, 0, "" or [] of the object, which a merge must see.
func removesZero(op jsonpatch.Operation, object func() any) bool {
	pointer, err := jsonpointer.New(op.Path)
	if op.Operation != "remove" || err != nil {
		return false
	}
	value, _, err := pointer.Get(object())
	return err == nil && zeros.IsZero(value)
}

// Validator returns a validating webhook. On creation, old is nil. An update is refused only for
// errors that the stored object does not have already.
func Validator[T any, P Object[T]](validate func(ctx context.Context, old, obj P) (Verdict, error)) *admission.Webhook {
	return webhook(func(ctx context.Context, req admission.Request, c change[P]) admission.Response {
		verdict, err := validate(ctx, c.old, c.obj)
		if err == nil && len(verdict.Errors) > 0 && c.old != nil {
			var before Verdict
			before, err = validate(ctx, c.old, c.old)
			verdict.Errors = slices.DeleteFunc(verdict.Errors, func(e *field.Error) bool {
				return slices.ContainsFunc(before.Errors, func(b *field.Error) bool { return b.Error() == e.Error() })
			})
		}
		switch {
		case err != nil:
			return admission.Errored(http.StatusInternalServerError, err)
		case len(verdict.Errors) > 0:
			return invalid(req, verdict.Errors)
		}
		return admission.Allowed("").WithWarnings(verdict.Warnings...)
	})
}

type change[P any] struct {
	old, obj    P
	specChanged bool
}

func webhook[T any, P Object[T]](handle func(context.Context, admission.Request, change[P]) admission.Response) *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		if req.Operation != admissionv1.Create && req.Operation != admissionv1.Update {
			return admission.Allowed("")
		}
		c := change[P]{obj: new(T)}
		// Nearly every object fits exactly, and is then read only once.
		exact := decode.Exact(req.Object.Raw, c.obj)
		if !exact {
			c.obj = new(T)
			decode.Lenient(req.Object.Raw, c.obj, nil)
		}
		if c.obj.GetDeletionTimestamp() != nil {
			return admission.Allowed("")
		}
		if req.Operation == admissionv1.Update {
			c.old = new(T)
			decode.Lenient(req.OldObject.Raw, c.old, nil)
		}
		spec := rawSpec(req.Object.Raw)
		c.specChanged = c.old == nil || !bytes.Equal(spec, rawSpec(req.OldObject.Raw))
		if !c.specChanged && changesOnlyRestoreNotes(c.old, c.obj) {
			return admission.Allowed("")
		}
		if c.specChanged && len(spec) > maxSpec {
			return invalid(req, field.ErrorList{field.TooLong(field.NewPath("spec"), nil, maxSpec)})
		}
		if c.specChanged && !exact {
			if errs := checkSpec[T](spec); len(errs) > 0 {
				return invalid(req, errs)
			}
		}
		if fault := decode.CheckSize(c.obj); fault != nil && c.specChanged {
			return invalid(req, field.ErrorList{fault})
		} else if fault != nil {
			return admission.Allowed("") // Allow the update, so that the object can still be stopped. Its controller refuses to run it.
		}
		if c.old != nil && decode.CheckSize(c.old) != nil {
			c.old = nil // The old object is over the size limit, so validating it would be too expensive.
		}
		return handle(ctx, req, c)
	})}
}

// changesOnlyRestoreNotes picks out a manager's own update. A default that was added then could restart the model.
func changesOnlyRestoreNotes(old, obj client.Object) bool {
	const key = serving.RestoreAnnotation
	before, after := old.GetAnnotations(), obj.GetAnnotations()
	return before[key] != after[key] && maps.Equal(old.GetLabels(), obj.GetLabels()) &&
		maps.Equal(labels.Merge(before, labels.Set{key: ""}), labels.Merge(after, labels.Set{key: ""}))
}

func checkSpec[T any](spec []byte) field.ErrorList {
	if spec == nil {
		return nil
	}
	specField, _ := reflect.TypeFor[T]().FieldByName("Spec")
	return decode.Strict(spec, reflect.New(specField.Type).Interface(), field.NewPath("spec"))
}

// ChangesSpec reports whether an update edits the spec.
func ChangesSpec(req admission.Request) bool {
	return !bytes.Equal(rawSpec(req.Object.Raw), rawSpec(req.OldObject.Raw))
}

// rawSpec returns an object's spec, or nil. The API server sorts keys, so equal specs have equal bytes.
func rawSpec(object []byte) []byte {
	var parts struct {
		Spec json.RawMessage `json:"spec"`
	}
	if json.Unmarshal(object, &parts) != nil {
		return nil
	}
	return parts.Spec
}

func invalid(req admission.Request, errs field.ErrorList) admission.Response {
	status := apierrors.NewInvalid(schema.GroupKind{Group: req.Kind.Group, Kind: req.Kind.Kind}, req.Name, errs).Status()
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &status}}
}
