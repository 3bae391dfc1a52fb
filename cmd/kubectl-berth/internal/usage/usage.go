// Package usage adds up the gateway's UsageReports.
package usage

import (
	"fmt"
	"slices"
	"strings"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
)

// A Dimension is something by which usage is told apart.
type Dimension string

// The dimensions.
const (
	Namespace Dimension = "namespace"
	Key       Dimension = "key"
	Model     Dimension = "model"
)

// ParseDimensions returns the named ones in order, each once. Keys of several namespaces may have
// one name, so acrossNamespaces the key brings its namespace with it.
func ParseDimensions(names []string, acrossNamespaces bool) (by []Dimension, _ error) {
	for _, name := range names {
		d := Dimension(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains([]Dimension{Namespace, Key, Model}, d) {
			return nil, fmt.Errorf("usage cannot be added up by %q; use key, namespace or model", name)
		} else if !slices.Contains(by, d) {
			by = append(by, d)
		}
	}
	if acrossNamespaces && slices.Contains(by, Key) && !slices.Contains(by, Namespace) {
		by = slices.Insert(by, 0, Namespace)
	}
	return by, nil
}

// A Group is what a row is about. Only the chosen dimensions are set.
type Group struct {
	Namespace string `json:"namespace,omitempty"`
	Key       string `json:"key,omitempty"`
	Model     string `json:"model,omitempty"`
}

func (g *Group) field(d Dimension) *string {
	switch d {
	case Namespace:
		return &g.Namespace
	case Key:
		return &g.Key
	default:
		return &g.Model
	}
}

func (g *Group) only(by []Dimension) (kept Group) {
	for _, d := range by {
		*kept.field(d) = *g.field(d)
	}
	return kept
}

func (g *Group) cells(by []Dimension) (cells []string) {
	for _, d := range by {
		cells = append(cells, *g.field(d))
	}
	return cells
}

// A Row is the usage of one group.
type Row struct {
	Group
	berthv1alpha1.Usage
}

// A Summary is the usage of a period.
type Summary struct {
	Period
	Rows  []Row               `json:"rows"`
	Total berthv1alpha1.Usage `json:"total"`

	by []Dimension
}

// Sum adds up the reports of a period.
func Sum(reports []*berthv1alpha1.UsageReport, period Period, by []Dimension) *Summary {
	sums := map[Group]berthv1alpha1.Usage{}
	for _, report := range reports {
		if !period.has(report.Name) {
			continue
		}
		for _, row := range report.Rows {
			group := (&Group{report.Namespace, row.Key, row.Model}).only(by)
			sums[group] = sums[group].Plus(row.Usage)
		}
	}
	s := &Summary{Period: period, Rows: []Row{}, by: by}
	for group, sum := range sums {
		s.Rows, s.Total = append(s.Rows, Row{group, sum}), s.Total.Plus(sum)
	}
	slices.SortFunc(s.Rows, func(a, b Row) int { return slices.Compare(a.cells(by), b.cells(by)) })
	return s
}
