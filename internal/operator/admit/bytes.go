package admit

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Bytes refuses a size that is positive and under 1Ki. Such a size lacks its unit, or has m (thousandths)
// in place of M. Looking for a fraction of a byte would not find that mistake: 1.1Gi has one, and 2000m
// has none.
func Bytes(at *field.Path, size resource.Quantity) field.ErrorList {
	if size.Sign() <= 0 || size.CmpInt64(1024) >= 0 {
		return nil
	}
	thousandths := size.MilliValue()
	remedy := fmt.Sprintf("is less than 1Ki, since m means thousandths of a byte; did you mean %dM?", thousandths)
	if thousandths%1000 == 0 {
		remedy = fmt.Sprintf("is less than 1Ki; did you mean %dM or %dGi?", thousandths, thousandths/1000)
	}
	return field.ErrorList{field.Invalid(at, size.String(), remedy)}
}

// maxURI is what the storage initializer accepts.
const maxURI = 16 << 10

// URI refuses a model's source that is too long to be downloaded.
func URI(at *field.Path, uri string) field.ErrorList {
	if len(uri) > maxURI {
		return field.ErrorList{field.TooLong(at, "", maxURI)}
	}
	return nil
}
