package podspec

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-serving/berth/internal/operator/admit"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ValidateContainers applies ValidateContainer to a list.
func ValidateContainers(containers []corev1.Container, at *field.Path) (errs field.ErrorList) {
	for i := range containers {
		errs = append(errs, ValidateContainer(&containers[i], at.Index(i))...)
	}
	return errs
}

// ValidateContainer applies the rules for any container in a service or a runtime.
func ValidateContainer(c *corev1.Container, at *field.Path) (errs field.ErrorList) {
	for i, env := range c.Env {
		if env.Name == "PYTHONPATH" {
			errs = append(errs, field.Forbidden(at.Child("env").Index(i).Child("name"),
				"PYTHONPATH would let a model's files replace the server's code; set it in the image instead"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
		request := c.Resources.Requests[name]
		if limit, set := c.Resources.Limits[name]; set && request.Cmp(limit) > 0 {
			errs = append(errs, field.Invalid(at.Child("resources", "requests").Key(string(name)), request.String(),
				fmt.Sprintf("must not exceed the limit, which is %s", &limit)))
		}
	}
	return append(errs, ValidateMemory(c, at)...)
}

// ValidateMemory refuses an amount such as 500m, which is half a byte.
func ValidateMemory(c *corev1.Container, at *field.Path) field.ErrorList {
	return append(admit.Bytes(at.Child("resources", "limits", "memory"), *c.Resources.Limits.Memory()),
		admit.Bytes(at.Child("resources", "requests", "memory"), *c.Resources.Requests.Memory())...)
}
