package admit

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Bytes refuses a size that is positive and under 1Ki. Such a size lacks its unit, or has m, which
// means thousandths, in place of M. A fraction is no sign of that: 1.1Gi has one, and 2000m has none.
func Bytes(at *field.Path, size resource.Quantity) field.ErrorList {
	if size.Sign() <= 0 || size.CmpInt64(1024) >= 0 {
		return nil
	}
	thousandths := size.MilliValue()
	cure := fmt.Sprintf("is less than 1Ki, since m means thousandths of a byte; did you mean %dM?", thousandths)
	if thousandths%1000 == 0 {
		cure = fmt.Sprintf("is less than 1Ki; did you mean %dM or %dGi?", thousandths, thousandths/1000)
	}
	return field.ErrorList{field.Invalid(at, size.String(), cure)}
}
