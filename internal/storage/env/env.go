// Package env reads download settings as people type them into manifests and
// Secrets.
package env

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// Vars holds settings under the names of their environment variables. An empty
// value counts as unset.
type Vars map[string]string

// FromProcess returns the environment of this process.
func FromProcess() Vars {
	vars := Vars{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		vars[name] = value
	}
	return vars
}

// Get returns the first of the named settings that is set, without the white
// space that `echo | base64` leaves in a Secret, or an editor's byte order mark.
func (v Vars) Get(names ...string) string {
	_, value := v.first(names)
	return value
}

func (v Vars) first(names []string) (name, value string) {
	for _, name := range names {
		if value := usertext.Trim(v[name]); value != "" {
			return name, value
		}
	}
	return "", ""
}

func (v Vars) unquoted(names ...string) (name, value string) {
	name, value = v.first(names)
	return name, strings.Trim(value, `"'`)
}

// Bool returns a switch, or fallback if it is unset.
func (v Vars) Bool(name string, fallback bool) (bool, error) {
	switch _, value := v.unquoted(name); strings.ToLower(value) {
	case "":
		return fallback, nil
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	default:
		return false, fault.New(fault.Invalid, "%s is %q; set it to true or false", name, value)
	}
}

// Int returns the first of the named numbers that is set, or fallback. It must
// lie between 1 and limit.
func (v Vars) Int(fallback, limit int, names ...string) (int, error) {
	name, value := v.unquoted(names...)
	if value == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 || n > limit {
		return 0, fault.New(fault.Invalid, "%s is %q; set it to a whole number from 1 to %d", name, value, limit)
	}
	return n, nil
}

// Seconds returns the first of the named durations that is set, or fallback.
// A bare number counts seconds.
func (v Vars) Seconds(fallback time.Duration, names ...string) (time.Duration, error) {
	name, value := v.unquoted(names...)
	if value == "" {
		return fallback, nil
	}
	d, err := time.ParseDuration(value)
	if err != nil {
		d, err = time.ParseDuration(value + "s")
	}
	if err != nil || d <= 0 {
		return 0, fault.New(fault.Invalid, "%s is %q; set it to a positive number of seconds", name, value)
	}
	return d, nil
}

// List returns a setting that is a JSON array of strings, or else a list
// separated by commas.
func (v Vars) List(name string) ([]string, error) {
	value := v.Get(name)
	var items []string
	if err := json.Unmarshal([]byte(value), &items); err != nil {
		// "[a-z]*" is a pattern, but these can only be attempts at an array.
		if rest, ok := strings.CutPrefix(value, "["); ok && strings.IndexAny(strings.TrimSpace(rest), `"'`) == 0 {
			return nil, fault.New(fault.Invalid, `%s is not a JSON array; write it as ["a", "b"] or as a,b`, name)
		}
		items = strings.FieldsFunc(strings.Trim(value, `"`), func(r rune) bool { return r == ',' || r == '\n' })
	}
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" }), nil
}

// Object returns a setting that is a JSON object. A value that is not a string,
// such as an unquoted false, is kept as its JSON text.
func (v Vars) Object(name string) (Vars, error) {
	object := Vars{}
	value := v.Get(name)
	if value == "" {
		return object, nil
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(value), &fields) != nil {
		// The decoder's own error quotes the input, which holds secrets.
		return nil, fault.New(fault.Invalid, `%s is not a JSON object; write it as {"name": "value"}`, name)
	}
	for key, raw := range fields {
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(bytes.TrimSpace(raw))
		}
		object[strings.TrimSpace(key)] = text
	}
	return object, nil
}

// Header returns a setting that is a JSON object of HTTP headers.
func (v Vars) Header(name string) (http.Header, error) {
	fields, err := v.Object(name)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for key := range fields {
		if !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(fields.Get(key)) {
			return nil, fault.New(fault.Invalid, "%s holds a header with a character that HTTP forbids, such as a line break", name)
		}
		header.Set(key, fields.Get(key))
	}
	return header, nil
}

// Secrets returns the values that must not be logged, longest first.
func (v Vars) Secrets() []string {
	var secrets []string
	for name := range v {
		switch {
		case strings.HasSuffix(strings.ToUpper(name), "HEADERS"):
			fields, _ := v.Object(name) // A broken value is reported where it is used.
			for key := range fields {
				value := fields.Get(key)
				secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:]) // after "Bearer "
			}
		case slices.ContainsFunc([]string{"_TOKEN", "_SECRET", "_PASSWORD", "_ACCESS_KEY"},
			func(suffix string) bool { return strings.HasSuffix(name, suffix) }):
			secrets = append(secrets, v.Get(name))
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}
