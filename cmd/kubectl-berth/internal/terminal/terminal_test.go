package terminal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyATerminalGetsColourAndNoTextSteersIt(t *testing.T) {
	const log = "a\x1b]0;title\a\u009bb"
	var out strings.Builder
	pipe, screen := New(&out), Writer{Writer: &out, Terminal: true, Interactive: true}
	assert.Equal(t, "a�]0;title��b", pipe.Paint(Red, log))
	assert.Equal(t, "\x1b[31ma�]0;title��b\x1b[0m", screen.Paint(Red, log))
	pipe.Data(log)
	screen.Data(log)
	assert.Equal(t, log+"a�]0;title��b", out.String())
}
