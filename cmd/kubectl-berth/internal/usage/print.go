package usage

import (
	"encoding/csv"
	"regexp"
	"strconv"
	"strings"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

func counts(u berthv1alpha1.Usage) (cells []string) {
	for _, n := range []int64{u.Requests, u.InputTokens, u.OutputTokens, u.CachedTokens, u.EstimatedRequests} {
		cells = append(cells, strconv.FormatInt(n, 10))
	}
	return cells
}

// table has a header, and then the rows. Names pass through name.
func (s *Summary) table(name func(string) string, countHeaders ...string) [][]string {
	var header []string
	for _, d := range s.by {
		header = append(header, string(d))
	}
	rows := [][]string{append(header, countHeaders...)}
	for _, row := range s.Rows {
		cells := row.cells(s.by)
		for i := range cells {
			cells[i] = name(cells[i])
		}
		rows = append(rows, append(cells, counts(row.Usage)...))
	}
	return rows
}

// Print writes a table, with a total if there are several rows.
func (s *Summary) Print(w terminal.Writer) {
	rows := s.table(terminal.OneLine, "requests", "input", "output", "cached", "estimated")
	for i := range rows[0] {
		rows[0][i] = strings.ToUpper(rows[0][i])
	}
	if len(s.Rows) > 1 {
		label := make([]string, len(s.by))
		label[0] = "TOTAL"
		rows = append(rows, append(label, counts(s.Total)...))
	}
	w.Table(rows)
}

// CSV returns the rows under the names that they have in JSON, and no total.
func (s *Summary) CSV() string {
	var text strings.Builder
	rows := s.table(asText, "requests", "inputTokens", "outputTokens", "cachedTokens", "estimatedRequests")
	_ = csv.NewWriter(&text).WriteAll(rows) // A Builder takes everything.
	return text.String()
}

var (
	// formula also looks after each character at which some spreadsheet starts a cell, whatever the quotes say.
	formula = regexp.MustCompile(`(^|[,;\t\r\n])([\s\p{Z}"]*[=+\-@＝＋－＠])`)
	// numeric matches a name that would become a number or a date, such as 007.
	numeric = regexp.MustCompile(`^[0-9][0-9.e-]*$`)
)

// asText keeps a spreadsheet from evaluating a name, which a tenant chose.
func asText(name string) string {
	if numeric.MatchString(name) {
		return "'" + name
	}
	return formula.ReplaceAllString(name, "$1'$2")
}
