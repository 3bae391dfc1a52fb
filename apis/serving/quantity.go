package serving

import (
	"errors"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// CostlyQuantityPattern matches the start of a quantity with an exponent of three digits or more, or
// with over 40 digits. Kubernetes computes with such a value exactly, which takes hours for 1e-999999999.
const CostlyQuantityPattern = `[\s\pZ\x85]*[-+]?(?:[0-9.]*[eE][-+]?[0-9]{3}|[0-9.]{41})`

var costlyQuantity = regexp.MustCompile("^" + CostlyQuantityPattern)

// ParseQuantity is resource.ParseQuantity for text that a tenant may have written.
func ParseQuantity(text string) (resource.Quantity, error) {
	if costlyQuantity.MatchString(text) {
		return resource.Quantity{}, errors.New("a quantity may have at most 40 digits, and an exponent of two")
	}
	return resource.ParseQuantity(text)
}
