// Package progress shows downloads to a person: as a bar on a terminal, and as
// a line now and then in a log.
package progress

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	logInterval = 5 * time.Second
	// rateWindow is how far back the rate looks, so that a stall shows in it.
	rateWindow = 10 * time.Second
	barWidth   = 20
)

// Display writes the progress of any number of downloads to one stream.
type Display struct {
	out io.Writer
	// width is that of the terminal, or 0 for a log.
	width int
	now   func() time.Time

	mu     sync.Mutex
	active []*Task
	drawn  int // lines of bars on the screen
}

// NewDisplay draws bars if width, the number of columns, is above zero.
func NewDisplay(out io.Writer, width int) *Display {
	return &Display{out: out, width: width, now: time.Now}
}

// Print writes a line that belongs to no download.
func (d *Display) Print(line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.print(line)
}

// Task is one download on a Display.
type Task struct {
	display         *Display
	source, dest    string
	started, logged time.Time
	latest          storage.Progress
	samples         []sample
	notices         map[string]time.Time
}

// sample is how many bytes had come over the network at a time.
type sample struct {
	at    time.Time
	bytes int64
}

// Start adds a download.
func (d *Display) Start(source, dest string) *Task {
	return &Task{display: d, source: storage.Redact(source), dest: dest, started: d.now(), notices: map[string]time.Time{}}
}

// Update suits storage.Request.OnProgress.
func (t *Task) Update(p storage.Progress) {
	d := t.display
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	fresh := len(t.samples) == 0 || p.Revision != t.latest.Revision
	if fresh {
		t.samples, t.logged = nil, now
	}
	t.latest = p
	t.samples = append(t.samples, sample{now, p.Bytes - p.Reused})
	for len(t.samples) > 2 && now.Sub(t.samples[0].at) > rateWindow {
		t.samples = t.samples[1:]
	}
	if !slices.Contains(d.active, t) {
		d.active = append(d.active, t)
	}
	switch {
	case fresh:
		d.print(t.heading())
	case d.width > 0:
		d.print("")
	case now.Sub(t.logged) >= logInterval:
		t.logged = now
		d.print(t.source + ": " + t.status())
	}
}

// Notice suits storage.Request.OnNotice. When many connections fail for one
// cause, it prints one line.
func (t *Task) Notice(text string) {
	d := t.display
	d.mu.Lock()
	defer d.mu.Unlock()
	cause, _, _ := strings.Cut(text, ";")
	if now := d.now(); now.Sub(t.notices[cause]) >= time.Second {
		t.notices[cause] = now
		d.print(t.source + ": " + text)
	}
}

// Succeed ends the task with a summary.
func (t *Task) Succeed(result storage.Result) {
	line := fmt.Sprintf("Finished %s: %s", t.source, files(result.Files))
	if result.Bytes > 0 {
		line += ", " + tree.Size(result.Bytes).String()
	}
	line += fmt.Sprintf(" in %s", t.display.now().Sub(t.started).Round(time.Millisecond))
	if result.Fetched > 0 {
		line += fmt.Sprintf(", %d of %d verified by checksum", result.Verified, result.Fetched)
	}
	if result.Decrypted > 0 {
		line += fmt.Sprintf(", %d decrypted", result.Decrypted)
	}
	if result.Signer != "" {
		line += ", signed by " + result.Signer
	}
	if t.latest.Reused > 0 {
		line += fmt.Sprintf(", %s kept from an earlier run", tree.Size(t.latest.Reused))
	}
	t.end(line)
}

// Fail ends the task and leaves the reason to the caller.
func (t *Task) Fail() { t.end("") }

func (t *Task) end(line string) {
	d := t.display
	d.mu.Lock()
	defer d.mu.Unlock()
	d.active = slices.DeleteFunc(d.active, func(other *Task) bool { return other == t })
	d.print(line)
}

// print writes line, unless it is empty, above the bars.
func (d *Display) print(line string) {
	var b strings.Builder
	if d.drawn > 0 {
		fmt.Fprintf(&b, "\x1b[%dA\x1b[J", d.drawn) // up, and erase below
	}
	if line != "" {
		b.WriteString(line + "\n")
	}
	if d.width > 0 {
		for _, t := range d.active {
			fmt.Fprintf(&b, "%.*s\n", d.width-1, t.bar()+t.status()) // A line that wraps cannot be erased.
		}
		d.drawn = len(d.active)
	}
	_, _ = io.WriteString(d.out, b.String()) // A closed log must not fail a download.
}

func (t *Task) heading() string {
	line := fmt.Sprintf("Downloading %s to %s: %s", t.source, t.dest, files(t.latest.TotalFiles))
	if t.latest.TotalBytes >= 0 {
		line += ", " + tree.Size(t.latest.TotalBytes).String()
	}
	if t.latest.Revision != "" {
		line += ", revision " + t.latest.Revision
	}
	return line
}

func (t *Task) bar() string {
	if t.latest.TotalBytes <= 0 {
		return ""
	}
	filled := min(int(barWidth*t.latest.Bytes/t.latest.TotalBytes), barWidth)
	return "[" + strings.Repeat("=", filled) + strings.Repeat(" ", barWidth-filled) + "] "
}

func (t *Task) status() string {
	p, rate := t.latest, t.rate()
	if p.TotalBytes <= 0 {
		return fmt.Sprintf("%s, %s/s", tree.Size(p.Bytes), tree.Size(rate))
	}
	line := fmt.Sprintf("%d%%, %s of %s", 100*p.Bytes/p.TotalBytes, tree.Size(p.Bytes), tree.Size(p.TotalBytes))
	switch {
	case p.Bytes == p.TotalBytes:
		return line + ", finishing"
	case rate < 1:
		return line + ", waiting"
	default:
		left := time.Duration(math.Ceil(min(float64(p.TotalBytes-p.Bytes)/rate, math.MaxInt32))) * time.Second
		return fmt.Sprintf("%s, %s/s, %s left", line, tree.Size(rate), left)
	}
}

// rate is in bytes a second.
func (t *Task) rate() float64 {
	first, last := t.samples[0], t.samples[len(t.samples)-1]
	if elapsed := last.at.Sub(first.at).Seconds(); elapsed > 0 {
		return max(float64(last.bytes-first.bytes)/elapsed, 0)
	}
	return 0
}

func files(n int) string {
	if n == 1 {
		return "1 file"
	}
	return fmt.Sprintf("%d files", n)
}
