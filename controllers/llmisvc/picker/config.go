package picker

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/berth-serving/berth/internal/operator/decode"
)

// config is an EndpointPickerConfig, or any object in it. Each plugin has its own parameters, so no
// Go type would keep them all.
type config map[string]any

// parse returns nil for text that is no YAML object. The picker itself reports that.
func parse(text string) (c config) {
	if decode.YAML(text, &c) != nil {
		return nil
	}
	return c
}

// get returns the object under key, or nil.
func (c config) get(key string) config {
	child, _ := c[key].(map[string]any)
	return child
}

// ensure returns the object at a path, making what is missing.
func (c config) ensure(path ...string) config {
	for _, key := range path {
		if c.get(key) == nil {
			c[key] = map[string]any{}
		}
		c = c.get(key)
	}
	return c
}

func (c config) list(key string) (objects []config) {
	items, _ := c[key].([]any)
	for _, item := range items {
		if object, ok := item.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func (c config) plugins(pluginType string) []config {
	return slices.DeleteFunc(c.list("plugins"), func(p config) bool { return p["type"] != pluginType })
}

// declare returns the first plugin of a type, and inserts one if there is none.
func (c config) declare(pluginType string, users ...string) config {
	if declared := c.plugins(pluginType); len(declared) > 0 {
		return declared[0]
	}
	return c.insert(config{"type": pluginType}, users...)
}

// insert puts a plugin before the first of any of the types in users, since the picker resolves references in order.
func (c config) insert(plugin config, users ...string) config {
	items, _ := c["plugins"].([]any)
	at := slices.IndexFunc(items, func(item any) bool {
		other, _ := item.(map[string]any)
		return slices.Contains(users, fmt.Sprint(other["type"]))
	})
	if at < 0 {
		at = len(items)
	}
	c["plugins"] = slices.Insert(items, at, any(map[string]any(plugin)))
	return plugin
}

// name is how other parts of the config refer to a plugin.
func (c config) name() any {
	if name, named := c["name"]; named {
		return name
	}
	return c["type"]
}

func (c config) fill(key string, value any) {
	if value != nil && c[key] == nil {
		c[key] = value
	}
}

// take removes a key, and returns its value.
func (c config) take(key string) any {
	value := c[key]
	delete(c, key)
	return value
}

// add appends to the list under key, unless that has the item.
func (c config) add(key string, item any) {
	if items, _ := c[key].([]any); !slices.ContainsFunc(items, func(known any) bool { return reflect.DeepEqual(known, item) }) {
		c[key] = append(items, item)
	}
}

func (c config) rename(from, to string) {
	mentions := c.list("plugins")
	for _, profile := range c.list("schedulingProfiles") {
		mentions = append(mentions, profile.list("plugins")...)
	}
	for _, mention := range mentions {
		for _, key := range []string{"type", "name", "pluginRef"} {
			if mention[key] == from {
				mention[key] = to
			}
		}
	}
}
