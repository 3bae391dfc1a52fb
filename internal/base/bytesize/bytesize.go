// Package bytesize prints sizes for people.
package bytesize

import "fmt"

// Size is a number of bytes that prints in binary units.
type Size int64

func (s Size) String() string {
	if s < 1024 {
		return fmt.Sprintf("%d B", int64(s))
	}
	value, unit := float64(s)/1024, 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}
