package copies

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

// shownRevision is enough of a commit or a digest to tell two apart.
const shownRevision = 12

// Print writes the table, and its notes below it.
func (t *Table) Print(w terminal.Writer) {
	rows := [][]string{{"NODE", "CACHE", "VERSION", "REVISION", "STATE", "SIZE", "USED"}}
	for _, r := range t.Rows {
		version := string(r.Version)
		if r.Pinned {
			version += ", pinned"
		}
		revision := fmt.Sprintf("%.*s", shownRevision, strings.TrimPrefix(r.Revision, "sha256:"))
		rows = append(rows, []string{r.Node, modelcache.StatusKey(r.Namespace, r.Cache), version, cmp.Or(revision, "-"), string(r.State), r.size(), r.used()})
	}
	if len(t.Rows) > 0 {
		w.Table(rows)
	}
	for _, note := range t.Notes {
		w.Line(terminal.Yellow, "%s", terminal.OneLine(note))
	}
}

func (r Row) size() string {
	switch {
	case r.TotalBytes > 0:
		return fmt.Sprintf("%s of %s (%.0f%%)", bytesize.Size(r.Bytes), bytesize.Size(r.TotalBytes), 100*float64(r.Bytes)/float64(r.TotalBytes))
	case r.Bytes > 0:
		return bytesize.Size(r.Bytes).String()
	}
	return "-"
}

func (r Row) used() string {
	switch {
	case r.InUse:
		return "now"
	case r.LastUsed != nil:
		return duration.ShortHumanDuration(time.Since(r.LastUsed.Time)) + " ago"
	}
	return "-"
}
