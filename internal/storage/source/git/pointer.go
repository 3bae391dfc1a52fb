package git

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// pointerVersions are all that Git LFS has written.
	pointerVersions = []string{"https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1", "http://git-media.io/v/2"}
	pointerText     = regexp.MustCompile(`\Aversion (\S+)\noid sha256:([0-9a-f]{64})\nsize (\+?\d+)\z`)
	extensionLine   = regexp.MustCompile(`\A(ext-\d-\w\S*) `)
)

// pointer is what a repository holds in place of a large file.
type pointer struct {
	OID  string `json:"oid"`
	Size int64  `json:"size"`
	// extension, if not empty, names a program that must turn the stored bytes into the file.
	extension string
}

// parsePointer is as lenient as Git LFS about white space and the ends of lines.
func parsePointer(content string) (p pointer, ok bool) {
	var lines []string
	for line := range strings.SplitSeq(strings.TrimSpace(content), "\n") {
		if m := extensionLine.FindStringSubmatch(line); m != nil {
			p.extension = m[1]
		} else if line = strings.TrimSuffix(line, "\r"); line != "" {
			lines = append(lines, line)
		}
	}
	m := pointerText.FindStringSubmatch(strings.Join(lines, "\n"))
	if m == nil || !slices.Contains(pointerVersions, m[1]) {
		return pointer{}, false
	}
	size, err := strconv.ParseInt(m[3], 10, 64)
	p.OID, p.Size = m[2], size
	return p, err == nil
}
