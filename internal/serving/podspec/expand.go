package podspec

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/internal/operator/decode"
)

// ExpandStrings returns a copy of c in which each string with "{{" in it has been passed through
// expand. The error names the first field that failed, below at.
func ExpandStrings(c corev1.Container, at *field.Path, expand func(string) (string, error)) (corev1.Container, *field.Error) {
	e, expanded := expansion{expand: expand}, c.DeepCopy()
	if e.walk(reflect.ValueOf(expanded), at); e.err != nil {
		return c, e.err
	}
	return *expanded, nil
}

// An expansion stops at its first error.
type expansion struct {
	expand func(string) (string, error)
	err    *field.Error
}

func (e *expansion) text(s string, at *field.Path) string {
	if e.err != nil || !strings.Contains(s, "{{") {
		return s
	}
	s, err := e.expand(s)
	if err != nil {
		e.err = field.Invalid(at, field.OmitValueType{}, err.Error())
	}
	return s
}

func (e *expansion) walk(v reflect.Value, at *field.Path) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(e.text(v.String(), at))
	case reflect.Pointer:
		e.walk(v.Elem(), at)
	case reflect.Slice:
		for i := range v.Len() {
			e.walk(v.Index(i), at.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if member := v.Field(i); member.CanSet() && !member.IsZero() {
				e.walk(member, decode.FieldPath(at, v.Type().Field(i)))
			}
		}
	case reflect.Map:
		if list, is := reflect.TypeAssert[corev1.ResourceList](v); is { // A container has no other map.
			e.rename(list, at)
		}
	}
}

func (e *expansion) rename(list corev1.ResourceList, at *field.Path) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		delete(list, name)
		list[corev1.ResourceName(e.text(string(name), at))] = quantity
	}
}
