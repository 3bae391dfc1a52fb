package decode

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving"
)

// Kubernetes' strategic merge takes time that grows with the square of a list's length.
const (
	maxList = 1000
	// maxSquares is the most that the squares of all lists' lengths may add up to.
	maxSquares = 4 * maxList * maxList
)

// A Size adds up the lists of one or more specs. The zero value is empty.
type Size struct{ squares int }

// CheckSize reports the first list in the field Spec of obj that is past a limit, or returns nil.
func CheckSize(obj any) *field.Error {
	spec := reflect.Indirect(reflect.ValueOf(obj)).FieldByName("Spec")
	return new(Size).add(spec, field.NewPath("spec"))
}

// Add counts the lists of a spec, and reports the first that is past a limit, or returns nil.
func (s *Size) Add(spec any) *field.Error { return s.add(reflect.ValueOf(spec), field.NewPath("spec")) }

func (s *Size) add(v reflect.Value, at *field.Path) (fault *field.Error) {
	switch v.Kind() {
	case reflect.Pointer:
		return s.add(v.Elem(), at)
	case reflect.Slice:
		return s.addList(v, at)
	case reflect.Struct:
		for i := 0; fault == nil && i < v.NumField(); i++ {
			if member := v.Field(i); member.Kind() != reflect.String && !member.IsZero() && member.Type() != reflect.TypeFor[serving.Zeros]() {
				fault = s.add(member, FieldPath(at, v.Type().Field(i)))
			}
		}
	case reflect.Map:
		if v.Type().Elem().Kind() != reflect.Struct {
			return nil
		}
		keys := slices.SortedFunc(v.Seq(), func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for i := 0; fault == nil && i < len(keys); i++ {
			fault = s.add(v.MapIndex(keys[i]), at.Key(keys[i].String()))
		}
	}
	return fault
}

func (s *Size) addList(v reflect.Value, at *field.Path) (fault *field.Error) {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		if err := checkDocument(v.Bytes()); err != nil { // raw JSON
			return field.Invalid(at, field.OmitValueType{}, err.Error())
		}
		return nil
	}
	if v.Len() > maxList {
		return field.TooMany(at, v.Len(), maxList)
	}
	if s.squares += v.Len() * v.Len(); s.squares > maxSquares {
		return field.Forbidden(at, fmt.Sprintf("there are too many long lists: the squares of their lengths may add up to %d; use envFrom for many variables", maxSquares))
	}
	for i := 0; fault == nil && i < v.Len(); i++ {
		fault = s.add(v.Index(i), at.Index(i))
	}
	return fault
}

// FieldPath returns the path of a struct's field in JSON. An inlined struct has that of its parent.
func FieldPath(parent *field.Path, f reflect.StructField) *field.Path {
	if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
		return parent.Child(name)
	}
	return parent
}
