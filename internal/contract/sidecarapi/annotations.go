package sidecarapi

import (
	"regexp"
	"strings"
)

var annotationKey = regexp.MustCompile(`^\s*([\w./-]+)=`)

// ParseAnnotations reads the value of --metadata-annotations, which is k=v,k=v with no escapes. A comma
// counts as part of a value unless a key and "=" follow it.
func ParseAnnotations(list string) map[string]string {
	annotations := map[string]string{}
	var key string
	for part := range strings.SplitSeq(list, ",") {
		if m := annotationKey.FindStringSubmatch(part); m != nil {
			key = m[1]
			annotations[key] = part[len(m[0]):]
		} else if key != "" {
			annotations[key] += "," + part
		}
	}
	return annotations
}
