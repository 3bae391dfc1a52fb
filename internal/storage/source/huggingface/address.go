package huggingface

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/storage/fault"
)

// maxRevisionDepth bounds the requests that look for the end of a revision.
const maxRevisionDepth = 8

var repository = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*`)

// Address is a repository, or a file or folder in it.
type Address struct {
	repo string
	// readings are the ways to understand the rest, in the order to try them.
	readings []reading
}

type reading struct{ revision, path string }

// Parse reads what follows hf://, which is OWNER/NAME[/PATH][:REVISION] or OWNER/NAME:REVISION/PATH.
func Parse(text string) (Address, error) {
	a := Address{repo: repository.FindString(text)}
	rest := strings.TrimRight(text[len(a.repo):], "/")
	if joined, ok := strings.CutPrefix(rest, ":"); ok {
		a.readings = splits(cmp.Or(joined, "main"))
	} else if rest == "" || rest[0] == '/' {
		path, revision := rest, ""
		if colon := strings.LastIndexByte(rest, ':'); colon >= 0 { // A file's name may have a colon, and a revision may not.
			path, revision = rest[:colon], rest[colon+1:]
		}
		a.readings = []reading{{cmp.Or(revision, "main"), strings.Trim(path, "/")}}
	}
	if a.readings = slices.DeleteFunc(a.readings, reading.invalid); a.repo == "" || len(a.readings) == 0 {
		return Address{}, fault.New(fault.Invalid, "the URI must be hf://OWNER/NAME, and may go on with /PATH and :REVISION")
	}
	return a, nil
}

// splits returns the readings of REVISION/PATH. A revision may have slashes too, as refs/pr/1 has, so only
// the Hub can tell where it ends.
func splits(joined string) []reading {
	readings := []reading{{revision: joined}}
	for i := range len(joined) {
		if joined[i] == '/' && len(readings) <= maxRevisionDepth {
			readings = append(readings, reading{joined[:i], joined[i+1:]})
		}
	}
	return readings
}

func (r reading) invalid() bool {
	return !isClean(r.revision) || strings.ContainsAny(r.revision, ": \t\r\n") || (r.path != "" && !isClean(r.path))
}

func isClean(path string) bool {
	return !slices.ContainsFunc(strings.Split(path, "/"), func(e string) bool { return e == "" || e == "." || e == ".." })
}
