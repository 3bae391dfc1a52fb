package tree

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileRestoredWithWholeSecondsIsIntact(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	require.NoError(t, root.WriteFile("f", []byte("x"), FileMode))
	written := time.Unix(1_700_000_000, 500_000_000)
	e := entry{path: "f", size: 1, modified: written.UnixNano()}
	for now, want := range map[time.Time]bool{written: true, written.Truncate(time.Second): true, written.Add(time.Millisecond): false} {
		require.NoError(t, root.Chtimes("f", now, now))
		assert.Equal(t, want, e.intact(root), now)
	}
}

// FuzzRecord checks that no record names a file outside its folder, and that any name survives in one.
func FuzzRecord(f *testing.F) {
	f.Add(`"s" "a/b" "v" 1 2`+"\n"+`"s" "../x" "" -1 0`, "a \"b\"\n\xff")
	f.Fuzz(func(t *testing.T, lines, name string) {
		entries := parseRecord(strings.NewReader(recordHeader + "\n" + lines))
		for _, e := range entries {
			require.True(t, filepath.IsLocal(e.path) && e.path != ".", e.path)
		}
		if clean, err := CleanName(name); err == nil && clean != "." {
			entries = append(entries, entry{source: "s", path: clean, version: name, size: 3, modified: -4})
		}
		if len(lines) > 8<<10 { // Quoting can make a line too long to read back.
			return
		}
		var record bytes.Buffer
		require.NoError(t, formatRecord(&record, entries))
		require.Equal(t, entries, parseRecord(&record))
	})
}
