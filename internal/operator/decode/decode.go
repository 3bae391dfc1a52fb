// Package decode checks JSON against Go types, field by field. The CRDs leave some embedded
// Kubernetes types open, so the API server can neither refuse nor prune mistakes inside them.
package decode

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/berth-serving/berth/internal/operator/zeros"
)

// maxErrors bounds the work, and the length of the message, for a document with many mistakes.
const maxErrors = 20

// Exact decodes data into target, and reports whether all of it is known to fit.
func Exact(data []byte, target any) bool {
	if suspectString.Match(data) {
		return false
	}
	unknown, err := strictjson.UnmarshalStrict(data, target, strictjson.DisallowUnknownFields)
	zeros.Note(data, target)
	return err == nil && len(unknown) == 0
}

// Strict decodes data into target, and reports each unknown key and each value of the wrong type.
func Strict(data []byte, target any, path *field.Path) field.ErrorList {
	if Exact(data, target) {
		return nil
	}
	return salvage(data, target, path, &walker{refuseUnknown: true})
}

// Lenient decodes what it can of data into target. It ignores unknown keys, and leaves out and
// reports each value of the wrong type.
func Lenient(data []byte, target any, path *field.Path) field.ErrorList {
	defer zeros.Note(data, target)
	if !suspectString.Match(data) && json.Unmarshal(data, target) == nil {
		return nil
	}
	return salvage(data, target, path, &walker{})
}

func salvage(data []byte, target any, path *field.Path, w *walker) field.ErrorList {
	var tree any
	if err := json.Unmarshal(data, &tree); err != nil {
		return field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, "must be JSON: "+err.Error())}
	}
	value := reflect.ValueOf(target).Elem()
	if !w.fits(tree, value.Type(), path) {
		return w.errs
	}
	value.SetZero()
	if err := convert(tree, target); err != nil {
		w.report(field.InternalError(path, err))
	}
	return w.errs
}

func convert(tree, target any) error {
	data, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, target)
}

// A walker removes from a JSON tree whatever its Go type cannot hold.
type walker struct {
	refuseUnknown bool
	errs          field.ErrorList
}

func (w *walker) report(err *field.Error) {
	if len(w.errs) < maxErrors {
		w.errs = append(w.errs, err)
	}
}

// fits removes the values below node that do not fit their type, and reports whether node itself fits.
func (w *walker) fits(node any, t reflect.Type, path *field.Path) bool {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !decodesItself(t) {
		switch node := node.(type) {
		case map[string]any:
			if t.Kind() == reflect.Struct || t.Kind() == reflect.Map {
				w.object(node, t, path)
				return true
			}
		case []any:
			if t.Kind() == reflect.Slice {
				w.list(node, t.Elem(), path)
				return true
			}
		}
	}
	if !isCostlyQuantity(node, t) && convert(node, reflect.New(t).Interface()) == nil {
		return true
	}
	// The value is left out of the message, since it may be a credential.
	w.report(field.TypeInvalid(path, field.OmitValueType{}, mismatch(node, t)))
	return false
}

func (w *walker) list(items []any, t reflect.Type, path *field.Path) {
	for i, item := range items {
		if !w.fits(item, t, path.Index(i)) {
			items[i] = nil
		}
	}
}

func (w *walker) object(object map[string]any, t reflect.Type, path *field.Path) {
	fields := fieldsOf(t)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		keep := true
		switch fieldType, known := fields[key]; {
		case t.Kind() == reflect.Map:
			keep = w.fits(object[key], t.Elem(), path.Key(key))
		case known:
			keep = w.fits(object[key], fieldType, path.Child(key))
		case w.refuseUnknown && len(w.errs) < maxErrors:
			w.report(field.Forbidden(path.Child(key), unknownField(key, fields)))
		}
		if !keep {
			delete(object, key)
		}
	}
}

func unknownField(key string, fields map[string]reflect.Type) string {
	if guess := closest(key, slices.Sorted(maps.Keys(fields))); guess != "" {
		return fmt.Sprintf("unknown field; did you mean %q?", guess)
	}
	return "unknown field; remove it, or check its indentation"
}
