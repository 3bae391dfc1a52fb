package main

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// A table is the benchmark's result.
type table struct {
	rows   []string
	missed int
}

// heading starts a section, and names its two columns.
func (t *table) heading(title string, columns ...any) {
	if len(t.rows) > 0 {
		t.rows = append(t.rows, "\t\t\t")
	}
	t.rows = append(t.rows, fmt.Sprintf("%s\t%v\t%v\tTarget", title, columns[0], columns[1]))
}

// pair adds a figure of both sizes.
func (t *table) pair(name string, small, large float64) {
	t.rows = append(t.rows, fmt.Sprintf("  %s\t%.1f\t%.1f\t", name, small, large))
}

// note adds a figure that has no target.
func (t *table) note(name string, value float64) {
	t.rows = append(t.rows, fmt.Sprintf("  %s\t\t%.0f\t", name, value))
}

// limit adds a figure that should be at most most.
func (t *table) limit(name string, value, most float64) {
	verdict := "met"
	if value > most {
		verdict, t.missed = "MISSED", t.missed+1
	}
	t.rows = append(t.rows, fmt.Sprintf("  %s\t\t%.0f\tat most %.0f: %s", name, value, most, verdict))
}

// print returns an error if a target was missed.
func (t *table) print(out io.Writer) error {
	columns := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range t.rows {
		fmt.Fprintln(columns, row)
	}
	if err := columns.Flush(); err != nil || t.missed == 0 {
		return err
	}
	return fmt.Errorf("targets missed: %d", t.missed)
}
