// Package overlay lays one value over another of the same type, through their JSON.
package overlay

import (
	"cmp"
	"encoding/json"
	"slices"
)

// requiredKeys are the strings that the API's types print even when nobody has set them.
var requiredKeys = []string{"name", "uri", "key"}

// Merge returns a new value. Objects merge by key, and anything else in over replaces what base has.
func Merge[T any](base, over *T) (*T, error) {
	lower, err := json.Marshal(base)
	if err != nil {
		return nil, err
	}
	upper, err := json.Marshal(over)
	if err == nil {
		upper, err = merge("", lower, upper)
	}
	if err != nil {
		return nil, err
	}
	merged := new(T)
	return merged, json.Unmarshal(upper, merged)
}

func merge(key string, base, over json.RawMessage) (json.RawMessage, error) {
	switch text := string(over); {
	case base == nil:
		return over, nil
	case text == "null" || (text == `""` && slices.Contains(requiredKeys, key)):
		return base, nil
	case base[0] != '{' || over[0] != '{':
		return over, nil
	}
	var fields, changes map[string]json.RawMessage
	err := cmp.Or(json.Unmarshal(base, &fields), json.Unmarshal(over, &changes))
	for key, value := range changes {
		if err == nil {
			fields[key], err = merge(key, fields[key], value)
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
