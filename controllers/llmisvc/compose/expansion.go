package compose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/internal/base/placeholder"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// maxBraces bounds the search for actions in one merged spec.
const maxBraces = 10_000

// An expansion fills in the strings of one spec, in place.
type expansion struct {
	values
	// trial is for a config without a service: it is strict about fields, and knows no labels.
	trial  bool
	braces int
	budget placeholder.Budget
}

// A fault is a template that failed, and the path to it so far.
type fault struct {
	path string
	err  error
}

func (f *fault) under(parent string) *field.Error {
	return &field.Error{Type: field.ErrorTypeInvalid, Field: parent + f.path, BadValue: field.OmitValueType{}, Detail: f.err.Error()}
}

func (f *fault) in(step string) *fault {
	if f != nil {
		f.path = step + f.path
	}
	return f
}

func (e *expansion) text(s *string) *fault {
	braces := strings.Count(*s, "{{")
	if braces == 0 {
		return nil
	}
	if e.braces += braces; e.braces > maxBraces {
		return &fault{err: fmt.Errorf("%w: a spec may have at most %d pairs of braces; put a long chat template in a ConfigMap", placeholder.ErrLimit, maxBraces)}
	}
	template, isTemplate := asTemplate(*s, e.trial)
	if !isTemplate {
		return nil
	}
	result, err := e.budget.ExpandFull(template, &e.values, functions)
	if err != nil && (!e.trial || !placeholder.IsMissingKey(err)) {
		return &fault{err: err}
	}
	*s = result
	return nil
}

func (e *expansion) walk(v reflect.Value) *fault {
	switch v.Kind() {
	case reflect.String:
		s := v.String()
		f := e.text(&s)
		v.SetString(s)
		return f
	case reflect.Pointer:
		if !v.IsNil() {
			return e.walk(v.Elem())
		}
	case reflect.Slice:
		for i := range v.Len() {
			if f := e.walk(v.Index(i)); f != nil {
				return f.in("[" + strconv.Itoa(i) + "]")
			}
		}
	case reflect.Map:
		return e.walkMap(v)
	case reflect.Struct:
		return e.walkStruct(v)
	case reflect.Interface:
		if !v.IsNil() {
			return e.walkCopy(v.Elem(), v.Set)
		}
	}
	return nil
}

// walkCopy is for a value that cannot be changed in place.
func (e *expansion) walkCopy(v reflect.Value, store func(reflect.Value)) *fault {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	f := e.walk(own)
	store(own)
	return f
}

func (e *expansion) walkMap(v reflect.Value) *fault {
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	for _, key := range keys {
		if f := e.walkCopy(v.MapIndex(key), func(value reflect.Value) { v.SetMapIndex(key, value) }); f != nil {
			return f.in("[" + key.String() + "]")
		}
	}
	return nil
}

func (e *expansion) walkStruct(v reflect.Value) *fault {
	switch known := v.Addr().Interface().(type) {
	case *runtime.RawExtension:
		return e.walkJSON(known)
	case *corev1.Container:
		// The kubelet expands $(NAME) and $$ in a container's command, arguments and variables.
		defer func(name *string) { e.Spec.Model.Name = name }(e.Spec.Model.Name)
		e.Spec.Model.Name = new(podspec.Literal(*e.Spec.Model.Name))
	}
	for i := range v.NumField() {
		if member := v.Field(i); member.CanSet() {
			if f := e.walk(member); f != nil {
				name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
				return f.in(strings.TrimSuffix("."+name, "."))
			}
		}
	}
	return nil
}

func (e *expansion) walkJSON(raw *runtime.RawExtension) *fault {
	if !strings.Contains(string(raw.Raw), "{{") {
		return nil
	}
	var tree any
	err := utiljson.Unmarshal(raw.Raw, &tree)
	if f := e.walk(reflect.ValueOf(&tree)); f != nil {
		return f
	}
	if err == nil {
		raw.Raw, err = json.Marshal(tree)
	}
	if err != nil {
		return &fault{err: err}
	}
	return nil
}
