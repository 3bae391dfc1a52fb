package catalog

import "sigs.k8s.io/controller-runtime/pkg/client"

// A store holds objects by namespace and name. The Catalog's lock guards it.
type store[T client.Object] map[string]map[string]T

func (s store[T]) set(obj T, exists bool) {
	namespace := obj.GetNamespace()
	switch {
	case !exists:
		if delete(s[namespace], obj.GetName()); len(s[namespace]) == 0 {
			delete(s, namespace)
		}
	case s[namespace] == nil:
		s[namespace] = map[string]T{obj.GetName(): obj}
	default:
		s[namespace][obj.GetName()] = obj
	}
}
