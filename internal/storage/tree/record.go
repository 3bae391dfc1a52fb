package tree

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// RecordName is the file in a destination that lists what downloads have put there. It has no
// extension, because some model servers choose their model by one.
const RecordName = ".berth-files"

const (
	recordHeader = "berth files 1"
	entryFormat  = "%q %q %q %d %d\n"
	// folderSize marks an empty folder, as an archive may hold.
	folderSize = -1
)

// An entry is a file, a link or an empty folder as a download left it.
type entry struct {
	source, path, version string
	size, modified        int64
}

func (e entry) describing(info fs.FileInfo) entry {
	if e.size, e.modified = info.Size(), info.ModTime().UnixNano(); info.IsDir() {
		e.size, e.modified = folderSize, 0
	}
	return e
}

// key tells a folder from a file of the same path.
func (e entry) key() string {
	if e.size == folderSize {
		return e.path + "/"
	}
	return e.path
}

// intact reports whether the entry under root is still as the download left it. A file that someone has
// changed counts as theirs.
func (e entry) intact(root *os.Root) bool {
	info, err := root.Lstat(e.path)
	if err != nil {
		return false
	}
	now, restored := e.describing(info), e
	restored.modified -= e.modified % int64(time.Second) // A backup may keep whole seconds only.
	return now == e || now == restored
}

// readRecord returns nothing for a folder that has no record.
func readRecord(root *os.Root, name string) ([]entry, error) {
	if info, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) || (err == nil && !info.Mode().IsRegular()) {
		return nil, nil
	}
	in, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return parseRecord(in), nil
}

// parseRecord skips what it cannot read. The files of those lines then count as someone else's.
func parseRecord(in io.Reader) (entries []entry) {
	lines := bufio.NewScanner(in)
	if !lines.Scan() || lines.Text() != recordHeader {
		return nil
	}
	for lines.Scan() {
		var e entry
		_, scanErr := fmt.Sscanf(lines.Text()+"\n", entryFormat, &e.source, &e.path, &e.version, &e.size, &e.modified)
		if clean, err := CleanName(e.path); scanErr == nil && err == nil && clean == e.path && clean != "." {
			entries = append(entries, e)
		}
	}
	return entries
}

func formatRecord(out io.Writer, entries []entry) error {
	w := bufio.NewWriter(out)
	fmt.Fprintln(w, recordHeader)
	for _, e := range entries {
		fmt.Fprintf(w, entryFormat, e.source, e.path, e.version, e.size, e.modified)
	}
	return w.Flush()
}

// writeRecord replaces the record at name in one step, by way of the file draft.
func writeRecord(name, draft string, entries []entry) error {
	out, err := os.OpenFile(draft, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, FileMode)
	if err != nil {
		return err
	}
	if err := errors.Join(formatRecord(out, entries), out.Close()); err != nil {
		return err
	}
	return os.Rename(draft, name)
}
