package placeholder

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxPrintf bounds printf's format and result, in bytes, so that nested calls cannot multiply.
const maxPrintf = 1024

var wideVerb = regexp.MustCompile(`%[^a-zA-Z%]*(\d{4}|\*)`)

// Functions are those that a template has beside the built-in ones.
type Functions map[string]Function

// A Function takes a fixed number of arguments. A group of fields arrives as it is, and any other
// value as its text, which is empty for an unset one.
type Function struct {
	Args int
	Call func(args []any) (string, error)
}

// orders lists the outcomes of a comparison that make each function true.
var orders = map[string][]int{"lt": {-1}, "le": {-1, 0}, "gt": {1}, "ge": {0, 1}}

func (e *evaluation) call(name string, args []any) (any, error) {
	switch n := len(args); {
	case name == "and" && n > 0:
		return firstOrLast(args, func(v any) bool { return !isTrue(v) }), nil
	case name == "or" && n > 0:
		return firstOrLast(args, isTrue), nil
	case name == "not" && n == 1:
		return !isTrue(args[0]), nil
	case name == "len" && n == 1:
		return length(args[0])
	case name == "index" && n == 2:
		if _, err := e.texts(args[1:]); err != nil {
			return nil, err
		}
		return index(args[0], args[1]), nil
	case orders[name] != nil && n == 2:
		return slices.Contains(orders[name], cmp.Compare(number(args[0]), number(args[1]))), nil
	case e.functions[name].Call != nil:
		return e.callGiven(name, args)
	}
	return e.callOnText(name, args)
}

func (e *evaluation) callGiven(name string, args []any) (any, error) {
	if wanted := e.functions[name].Args; len(args) != wanted {
		return nil, fmt.Errorf("function %s takes %d arguments, not %d", name, wanted, len(args))
	}
	for i, arg := range args {
		if printed, isGroup := text(arg); isGroup == nil {
			if err := e.budget.read(len(printed)); err != nil {
				return nil, err
			}
			args[i] = printed
		}
	}
	result, err := e.functions[name].Call(args)
	return result, cmp.Or(err, e.budget.read(len(result)))
}

// callOnText runs the functions whose work grows with the size of their arguments.
func (e *evaluation) callOnText(name string, args []any) (any, error) {
	texts, err := e.texts(args)
	switch n := len(args); {
	case err != nil:
		return nil, err
	case (name == "eq" && n > 1) || (name == "ne" && n == 2):
		return slices.Contains(texts[1:], texts[0]) == (name == "eq"), nil
	case name == "printf" && n > 0:
		// Each verb may print the longest argument, since a verb can pick one by its index.
		longest := slices.MaxFunc(texts, func(a, b string) int { return len(a) - len(b) })
		if err := e.budget.read(strings.Count(texts[0], "%") * len(longest)); err != nil {
			return nil, err
		}
		return printf(texts[0], args[1:])
	}
	return nil, notCallable(name, len(args))
}

// texts returns values as they would be printed, and charges for their length.
func (e *evaluation) texts(values []any) ([]string, error) {
	texts := make([]string, len(values))
	for i, value := range values {
		var err error
		texts[i], err = text(value)
		if err := cmp.Or(err, e.budget.read(len(texts[i]))); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

func notCallable(name string, args int) error {
	return fmt.Errorf("function %s is not allowed with %d arguments; there are and, or, not, eq, ne, lt, le, gt, ge, len, index and printf", name, args)
}

func firstOrLast(args []any, match func(any) bool) any {
	if i := slices.IndexFunc(args, match); i >= 0 {
		return args[i]
	}
	return args[len(args)-1]
}

func isTrue(value any) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Map, reflect.Slice:
		return v.Len() > 0
	case reflect.Struct:
		return true
	default:
		return v.IsValid() && !v.IsZero()
	}
}

// plainValue follows a pointer. An unset one is the empty string.
func plainValue(value any) any {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.IsValid() {
		return v.Interface()
	}
	return ""
}

// text refuses a group of fields. Go would print the addresses in it, which differ from run to run.
func text(value any) (string, error) {
	value = plainValue(value)
	t := reflect.TypeOf(value)
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if zero := reflect.Zero(t); t.Kind() != reflect.String && t.Kind() != reflect.Bool && !zero.CanInt() && t != reflect.TypeFor[metav1.Time]() {
		return "", errors.New("a group of fields cannot be used as text; name one of its fields")
	}
	return fmt.Sprint(value), nil
}

// number returns zero for anything but an integer.
func number(value any) int64 {
	if v := reflect.ValueOf(plainValue(value)); v.CanInt() {
		return v.Int()
	}
	return 0
}

func length(value any) (int, error) {
	if v := reflect.ValueOf(value); v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len(), nil
	}
	return 0, errors.New("range and len need a list or a map")
}

// keysOf returns the indexes of a list, or the sorted keys of a map.
func (e *evaluation) keysOf(value any) (keys []any, _ error) {
	n, err := length(value)
	if err := cmp.Or(err, e.budget.spend(n)); err != nil {
		return nil, err
	}
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Slice {
		for i := range n {
			keys = append(keys, i)
		}
		return keys, nil
	}
	for _, key := range v.MapKeys() {
		if err := e.budget.read(len(key.String())); err != nil {
			return nil, err
		}
		keys = append(keys, key.String())
	}
	slices.SortFunc(keys, func(a, b any) int { return cmp.Compare(a.(string), b.(string)) })
	return keys, nil
}

// index returns the empty string for an item that is absent, or an unset group if the list holds groups.
func index(value, key any) any {
	var item reflect.Value
	switch v, i := reflect.ValueOf(value), int(number(key)); {
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		item = v.MapIndex(reflect.ValueOf(fmt.Sprint(plainValue(key))).Convert(v.Type().Key()))
	case v.Kind() == reflect.Slice && i >= 0 && i < v.Len():
		item = v.Index(i)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		item = reflect.Zero(reflect.PointerTo(v.Type().Elem()))
	}
	if !item.IsValid() {
		return ""
	}
	return item.Interface()
}

func printf(format string, args []any) (string, error) {
	if len(format) <= maxPrintf && len(args) <= maxPrintf && !wideVerb.MatchString(format) {
		for i := range args {
			args[i] = plainValue(args[i])
		}
		if out := fmt.Sprintf(format, args...); len(out) <= maxPrintf {
			return out, nil
		}
	}
	return "", fmt.Errorf("printf may produce at most %d bytes", maxPrintf)
}
