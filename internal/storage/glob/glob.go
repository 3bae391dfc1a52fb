// Package glob selects files with the shell-style patterns of Python's fnmatch,
// in which * also matches a slash.
package glob

import (
	"regexp"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/storage/fault"
)

const maxPattern = 4096

// Filter keeps the paths that match an allow pattern, if there is any, and no
// ignore pattern. The zero Filter keeps everything.
type Filter struct {
	allow, ignore []*regexp.Regexp
	// Always, if not empty, is a path that is kept whatever the patterns say.
	Always string
}

// NewFilter compiles patterns. One that ends in a slash matches everything in
// that folder.
func NewFilter(allow, ignore []string) (f Filter, err error) {
	if f.allow, err = compile(allow); err != nil {
		return Filter{}, err
	}
	if f.ignore, err = compile(ignore); err != nil {
		return Filter{}, err
	}
	return f, nil
}

// Keep reports whether path passes the filter.
func (f Filter) Keep(path string) bool {
	if path == f.Always && path != "" {
		return true
	}
	matches := func(re *regexp.Regexp) bool { return re.MatchString(path) }
	return (len(f.allow) == 0 || slices.ContainsFunc(f.allow, matches)) && !slices.ContainsFunc(f.ignore, matches)
}

func compile(patterns []string) ([]*regexp.Regexp, error) {
	compiled := make([]*regexp.Regexp, len(patterns))
	for i, pattern := range patterns {
		if len(pattern) > maxPattern {
			return nil, fault.New(fault.Invalid, "the file pattern %.40q... is longer than %d bytes", pattern, maxPattern)
		}
		var err error
		if compiled[i], err = regexp.Compile(translate(pattern)); err != nil {
			return nil, fault.New(fault.Invalid, "the file pattern %q has a bad [range]; write it from low to high, as in [a-z]", pattern)
		}
	}
	return compiled, nil
}

// translate turns a pattern into a regular expression, which Go matches in
// linear time however many stars there are.
func translate(pattern string) string {
	if strings.HasSuffix(pattern, "/") {
		pattern += "*"
	}
	var re strings.Builder
	for rest := []rune(pattern); len(rest) > 0; {
		n := 1
		switch end := classEnd(rest); {
		case rest[0] == '*':
			re.WriteString(".*")
		case rest[0] == '?':
			re.WriteString(".")
		case end > 0:
			re.WriteString(class(string(rest[1:end])))
			n = end + 1
		default:
			re.WriteString(regexp.QuoteMeta(string(rest[0])))
		}
		rest = rest[n:]
	}
	return `(?s)\A` + re.String() + `\z`
}

// classEnd returns the index of the bracket that closes the class at the start
// of pattern, or 0 if none starts there. A class's first member may be "]".
func classEnd(pattern []rune) int {
	if len(pattern) < 3 || pattern[0] != '[' {
		return 0
	}
	from := 2
	if pattern[1] == '!' {
		from = 3
	}
	if i := slices.Index(pattern[from:], ']'); i >= 0 {
		return from + i
	}
	return 0
}

func class(members string) string {
	if rest, negated := strings.CutPrefix(members, "!"); negated {
		return "[^" + regexp.QuoteMeta(rest) + "]"
	}
	return "[" + regexp.QuoteMeta(members) + "]"
}
