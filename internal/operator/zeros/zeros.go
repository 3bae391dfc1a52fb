// Package zeros lets a false, 0, "" or [] that someone wrote override what a spec inherits. The Go
// types drop those values, so they are found in the JSON, and cleared after the merge.
//
// A path has a step for each field. The step for an item of a list is the value of that list's
// merge key, or the item's index if it has none.
package zeros

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/berth-serving/berth/apis/serving"
)

// neverCleared are fields that nothing runs without. Charts print them empty to mean "the default".
var neverCleared = []string{"image", "command", "rules", "parentRefs"}

var anyZero = regexp.MustCompile(`":\s*(?:false|0|""|\[\])\s*[,}]`)

// An Object has a field Spec that takes part in merges.
type Object interface{ SpecZeros() *serving.Zeros }

// Note fills in the zeros of obj from the JSON that it was decoded from, if obj is an Object.
func Note(data []byte, obj any) {
	holder, holds := obj.(Object)
	if !holds || !anyZero.Match(data) {
		return
	}
	var parts struct {
		Spec json.RawMessage `json:"spec"`
	}
	var tree any
	if json.Unmarshal(data, &parts) == nil && anyZero.Match(parts.Spec) && utiljson.Unmarshal(parts.Spec, &tree) == nil {
		spec, _ := reflect.TypeOf(obj).Elem().FieldByName("Spec")
		*holder.SpecZeros() = find(tree, spec.Type, nil)
	}
}

func find(tree any, t reflect.Type, at []string) (found serving.Zeros) {
	object, _ := tree.(map[string]any)
	if t = deref(t); t.Kind() != reflect.Struct {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		f, known := fieldFor(t, key)
		if !known {
			continue
		}
		path := append(slices.Clip(at), key)
		if IsZero(object[key]) && isDropped(f) && !slices.Contains(neverCleared, key) {
			found = append(found, path)
		} else if items, isList := object[key].([]any); isList && f.Type.Kind() == reflect.Slice {
			found = append(found, findInList(items, f, path)...)
		} else {
			found = append(found, find(object[key], f.Type, path)...)
		}
	}
	return found
}

func findInList(items []any, list reflect.StructField, at []string) (found serving.Zeros) {
	for i, item := range items {
		step := strconv.Itoa(i)
		if object, _ := item.(map[string]any); mergeKey(list) != "" {
			step = fmt.Sprint(object[mergeKey(list)])
		}
		found = append(found, find(item, list.Type.Elem(), append(slices.Clip(at), step))...)
	}
	return found
}

// IsZero reports whether a decoded JSON value is false, 0, "" or [].
func IsZero(value any) bool {
	items, isList := value.([]any)
	return value == false || value == int64(0) || value == "" || (isList && len(items) == 0)
}

// isDropped reports whether a field's zero is lost in Go. An empty list that merges by key adds nothing, and removes nothing.
func isDropped(f reflect.StructField) bool {
	kind := f.Type.Kind()
	return strings.Contains(f.Tag.Get("json"), ",omitempty") && kind != reflect.Pointer && kind != reflect.Struct && mergeKey(f) == ""
}

func mergeKey(list reflect.StructField) string { return list.Tag.Get("patchMergeKey") }

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// fieldFor also looks in the structs that t inlines.
func fieldFor(t reflect.Type, key string) (reflect.StructField, bool) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == key && name != "-" && name != "" {
			return f, true
		}
		if name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct {
			if inner, found := fieldFor(f.Type, key); found {
				inner.Index = slices.Concat(f.Index, inner.Index)
				return inner, true
			}
		}
	}
	return reflect.StructField{}, false
}

// Below returns the zeros under a path, relative to it.
func Below(all serving.Zeros, prefix ...string) (below serving.Zeros) {
	for _, path := range all {
		if len(path) > len(prefix) && slices.Equal(path[:len(prefix)], prefix) {
			below = append(below, path[len(prefix):])
		}
	}
	return below
}

// Clear empties those fields of merged that the paths name, and returns the paths at which that changed something.
func Clear[T any](merged *T, paths serving.Zeros) (cleared serving.Zeros) {
	for _, path := range paths {
		if HasValue(merged, path) {
			follow(reflect.ValueOf(merged), path).SetZero()
			cleared = append(cleared, path)
		}
	}
	return cleared
}

// HasValue reports whether spec has anything but a zero at a path.
func HasValue[T any](spec *T, path []string) bool {
	v := follow(reflect.ValueOf(spec), path)
	return v.IsValid() && !v.IsZero() && (v.Kind() != reflect.Slice || v.Len() > 0)
}

// follow returns the zero Value for a path that leads nowhere.
func follow(v reflect.Value, path []string) reflect.Value {
	var parent reflect.StructField
	for _, step := range path {
		switch v = reflect.Indirect(v); v.Kind() {
		case reflect.Struct:
			var known bool
			if parent, known = fieldFor(v.Type(), step); !known {
				return reflect.Value{}
			}
			v = v.FieldByIndex(parent.Index)
		case reflect.Slice:
			v = item(v, mergeKey(parent), step)
		default:
			return reflect.Value{}
		}
	}
	return v
}

func item(list reflect.Value, key, step string) reflect.Value {
	for i := range list.Len() {
		name := strconv.Itoa(i)
		if key != "" {
			name = fmt.Sprint(follow(list.Index(i), []string{key}))
		}
		if name == step {
			return list.Index(i)
		}
	}
	return reflect.Value{}
}
