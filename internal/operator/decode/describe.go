package decode

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// fieldsOf returns the JSON keys of a struct, with those of the structs that it inlines.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			for key, inner := range fieldsOf(f.Type) {
				if _, shadowed := fields[key]; !shadowed {
					fields[key] = inner
				}
			}
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	return fields
}

// A Describer is a type with its own UnmarshalJSON that can say what it accepts.
type Describer interface {
	// Accepts completes the sentence "must be ...".
	Accepts() string
}

func mismatch(node any, t reflect.Type) string {
	message := "must be " + accepts(t)
	switch node.(type) {
	case string:
		if zero := reflect.Zero(t); !decodesItself(t) && (zero.CanInt() || t.Kind() == reflect.Bool) {
			message += ", without quotes"
		}
	case bool, int64, float64:
		if t.Kind() == reflect.String && !decodesItself(t) {
			message += "; put it in quotes"
		}
	}
	return message
}

func accepts(t reflect.Type) string {
	switch zero := reflect.Zero(t).Interface().(type) {
	case Describer:
		return zero.Accepts()
	case resource.Quantity:
		return "a quantity such as 500m or 2Gi"
	case json.Number:
		return "a number such as 0.05"
	case intstr.IntOrString:
		return "a whole number or a string"
	}
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "a list"
	case reflect.Int32:
		return "a whole number of at most 32 bits"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	}
	if decodesItself(t) {
		return "a valid " + t.Name()
	}
	return "an object"
}

// closest returns the first of names that word could be a typo for, or "".
func closest(word string, names []string) string {
	best, least := "", 3
	for _, name := range names {
		if len(word) > len(name)+least {
			continue
		}
		if d := editDistance(strings.ToLower(word), strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
