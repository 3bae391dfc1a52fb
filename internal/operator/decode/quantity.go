package decode

import (
	"reflect"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-serving/berth/apis/serving"
)

// suspectString finds a JSON string that would be too costly to decode if its field is a quantity.
// Such a document is decoded field by field, since only its type can tell.
var (
	suspectString  = regexp.MustCompile(`"` + serving.CostlyQuantityPattern)
	costlyQuantity = regexp.MustCompile("^" + serving.CostlyQuantityPattern)
)

func isCostlyQuantity(node any, t reflect.Type) bool {
	text, isString := node.(string)
	return isString && t == reflect.TypeFor[resource.Quantity]() && costlyQuantity.MatchString(text)
}
