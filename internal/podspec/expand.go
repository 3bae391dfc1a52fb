package podspec

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ExpandStrings returns a copy of c in which each string with "{{" in it has been passed through expand.
func ExpandStrings(c corev1.Container, expand func(string) (string, error)) (corev1.Container, error) {
	e, expanded := expansion{expand: expand}, c.DeepCopy()
	if e.walk(reflect.ValueOf(expanded)); e.err != nil {
		return c, e.err
	}
	return *expanded, nil
}

// An expansion stops at its first error.
type expansion struct {
	expand func(string) (string, error)
	err    error
}

func (e *expansion) text(s string) string {
	if e.err == nil && strings.Contains(s, "{{") {
		s, e.err = e.expand(s)
	}
	return s
}

func (e *expansion) walk(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(e.text(v.String()))
	case reflect.Pointer:
		e.walk(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			e.walk(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() {
				e.walk(field)
			}
		}
	case reflect.Map:
		if list, is := reflect.TypeAssert[corev1.ResourceList](v); is { // A container has no other map.
			e.rename(list)
		}
	}
}

func (e *expansion) rename(list corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		delete(list, name)
		list[corev1.ResourceName(e.text(string(name)))] = quantity
	}
}
