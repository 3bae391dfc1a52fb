// Package terminal prints text for people. It uses colour on a terminal, and removes control characters
// that could take one over.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// A Colour is an ANSI attribute.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// A Writer prints lines. As with fmt.Print, a closed pipe is not reported.
type Writer struct {
	io.Writer
	// Interactive is true for a terminal that takes colours and can be redrawn.
	Interactive bool
	// Terminal is true for any terminal.
	Terminal bool
}

// New returns a Writer to out. It heeds NO_COLOR.
func New(out io.Writer) Writer {
	file, isFile := out.(*os.File)
	is := isFile && term.IsTerminal(int(file.Fd()))
	return Writer{Writer: out, Terminal: is, Interactive: is && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Data writes text as it is to a file or a pipe, and without control characters to a terminal.
func (w Writer) Data(text string) {
	if w.Terminal {
		text = w.Paint(Plain, text)
	}
	_, _ = io.WriteString(w, text)
}

// Clear empties an interactive terminal.
func (w Writer) Clear() { _, _ = io.WriteString(w, "\x1b[H\x1b[2J") }

// OneLine joins the lines and words of text by single spaces.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Paint returns text in a colour. Logs and messages come from pods, so control characters are replaced.
func (w Writer) Paint(colour Colour, text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
	if !w.Interactive || colour == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}

// Line prints one line in one colour.
func (w Writer) Line(colour Colour, format string, args ...any) {
	w.Join(w.Paint(colour, fmt.Sprintf(format, args...)))
}

// Join prints one line of parts that Paint returned.
func (w Writer) Join(parts ...string) {
	_, _ = io.WriteString(w, strings.TrimRight(strings.Join(parts, ""), " ")+"\n")
}

// Table prints rows in columns, as kubectl get does.
func (w Writer) Table(rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(columns, OneLine(cell)+"\t")
		}
		_, _ = io.WriteString(columns, "\n")
	}
	_ = columns.Flush() // A Builder takes everything.
	for line := range strings.Lines(text.String()) {
		w.Line(Plain, "%s", strings.TrimSuffix(line, "\n"))
	}
}
