// Package names fits generated names into Kubernetes' and DNS's length limits.
package names

import (
	"crypto/md5"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-serving/berth/internal/base/digest"
)

const digestLength = 8

// Label returns base+suffix if that fits 63 characters, the limit of a DNS label and of a label
// value. Otherwise the end of base is replaced by a digest of it, so distinct names stay distinct.
// Stored objects carry these names, so the result must never change.
func Label(base, suffix string) string { return Fit(base, suffix, validation.DNS1123LabelMaxLength) }

// Fit is Label with another limit.
func Fit(base, suffix string, limit int) string {
	room := limit - len(suffix)
	if len(base) <= room {
		return base + suffix
	}
	kept := strings.TrimRight(base[:room-digestLength-1], "-.")
	return kept + "-" + digest.Bytes([]byte(base))[:digestLength] + suffix
}

// Host shortens each label of a host name that is too long.
func Host(host string) string {
	labels := strings.Split(host, ".")
	for i, label := range labels {
		labels[i] = Label(label, "")
	}
	return strings.Join(labels, ".")
}

// Child is the rule by which Knative, and after it KServe's LLMInferenceService, names children.
// Users' templates and stored objects rely on it, so the result must never change.
func Child(parent, suffix string) string {
	const limit, head = validation.DNS1123LabelMaxLength, validation.DNS1123LabelMaxLength - 2*md5.Size
	if len(parent)+len(suffix) <= limit {
		return parent + suffix
	}
	if len(suffix) < head {
		return fmt.Sprintf("%s%x%s", parent[:head-len(suffix)], md5.Sum([]byte(parent)), suffix)
	}
	name := fmt.Sprintf("%s%x%s", parent[:min(head, len(parent))], md5.Sum([]byte(parent+suffix)), suffix)
	return strings.TrimRightFunc(name[:limit], func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
