package origin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth-serving/berth/internal/base/digest"
)

const (
	// HeldVariable holds the Versions that a pod's downloads must have. It is unset until a pod of the revision has served.
	HeldVariable = "STORAGE_HELD_VERSIONS"
	// RefreshAnnotation is a service's. Each new value starts a revision that asks its sources anew.
	RefreshAnnotation = "berth.serving.kserve.io/refresh-model"
	// ReportersAnnotation is a pod's, and names the init containers whose Versions count. No tenant can write it.
	ReportersAnnotation = "berth.serving.kserve.io/version-reporters"
	// ModelcarInitName starts the names of the init containers that run a model's image, whose digest is its version.
	ModelcarInitName = "modelcar-init"
	// MaxSources bounds the Versions of one revision.
	MaxSources = 100

	header   = "berth-versions 1\n"
	maxValue = 200
)

// A Source is one of a pod's sources, as its initializer found it.
type Source struct {
	// ID is the result of SourceID.
	ID string
	// Version is empty for a source that has none.
	Version string
	// URI has no credentials. It and Signer are only for people to read, and may be missing.
	URI, Signer string
}

// SourceID identifies a URI without showing it, since it may be signed.
func SourceID(uri string) string { return digest.Bytes([]byte(strings.TrimSpace(uri))) }

// Versions are what an initializer leaves as its termination message when it succeeds.
type Versions []Source

// Find returns the source with the given ID, or nil.
func (v Versions) Find(id string) *Source {
	if i := slices.IndexFunc(v, func(s Source) bool { return s.ID == id }); i >= 0 {
		return &v[i]
	}
	return nil
}

// Of returns the version of a source, which is empty if none is known.
func (v Versions) Of(id string) string {
	if s := v.Find(id); s != nil {
		return s.Version
	}
	return ""
}

// fields are in the order of their importance, each with the word that starts its lines.
var fields = []struct {
	word string
	of   func(*Source) *string
}{
	{"version", func(s *Source) *string { return &s.Version }},
	{"uri", func(s *Source) *string { return &s.URI }},
	{"signer", func(s *Source) *string { return &s.Signer }},
}

// String writes one value on each line, and all versions first. The kubelet cuts the messages of a pod
// to 12 KiB in all, and what is left of this form can still be read.
func (v Versions) String() string {
	var text strings.Builder
	for _, field := range fields {
		for _, s := range v {
			if value := *field.of(&s); isValue(value) {
				fmt.Fprintf(&text, "%s %s %s\n", field.word, s.ID, value)
			}
		}
	}
	if text.Len() == 0 {
		return ""
	}
	return header + text.String()
}

// Shorten makes a URI or a signer fit into Versions.
func Shorten(value string) string {
	if len(value) > maxValue {
		value = value[:maxValue-3] + "..."
	}
	return strings.ToValidUTF8(value, "")
}

func isValue(text string) bool {
	return text != "" && len(text) <= maxValue && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

var line = regexp.MustCompile(`^(\w+) ([0-9a-f]{16}) (.+)\n$`)

// ParseVersions reads what String wrote. It skips all else, since any image can write a termination message.
func ParseVersions(text string) (v Versions) {
	text, ours := strings.CutPrefix(text, header)
	if !ours {
		return nil
	}
	for text := range strings.Lines(text) {
		if m := line.FindStringSubmatch(text); m != nil && isValue(m[3]) {
			v.set(m[1], m[2], m[3])
		}
	}
	return v
}

func (v *Versions) set(word, id, value string) {
	for _, field := range fields {
		if field.word != word {
			continue
		}
		if v.Find(id) == nil && len(*v) < MaxSources {
			*v = append(*v, Source{ID: id})
		}
		if s := v.Find(id); s != nil {
			*field.of(s) = value
		}
	}
}

// Gone explains the error of a download whose source no longer has the version that is held.
func Gone(version string, cause error) error {
	return fmt.Errorf("%w; this revision serves version %s and no other, so restore that, or move on with a new value of the service's annotation %s",
		cause, version, RefreshAnnotation)
}

// Unsigned explains the error of a held version that fails its check, which signing the source's newest does not cure.
func Unsigned(version string, cause error) error {
	return fmt.Errorf("%w; this revision serves version %s, so after that give the service's annotation %s a new value", cause, version, RefreshAnnotation)
}
