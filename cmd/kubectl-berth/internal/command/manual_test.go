package command

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-serving/berth/internal/testing/tool"
)

var (
	shellBlock  = regexp.MustCompile("(?ms)^```sh\n.*?^```")
	commandLine = regexp.MustCompile(`(?m)(?:^|\()kubectl berth ((?:'[^']*'|[^\n#|)'])+)`)
	word        = regexp.MustCompile(`'[^']*'|\S+`)
)

func TestTheManualsCommandLinesAreValid(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(tool.Root(), "docs", "*.md"))
	require.NoError(t, err)
	checked := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, line := range commandLine.FindAllStringSubmatch(strings.Join(shellBlock.FindAllString(string(text), -1), "\n"), -1) {
			cmd, args, err := (&session{rules: &clientcmd.ClientConfigLoadingRules{}}).root().Find(word.FindAllString(line[1], -1))
			require.NoError(t, err, "%s in %s", line[0], page)
			require.NoError(t, cmd.ParseFlags(args), "%s in %s", line[0], page)
			assert.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), "%s in %s", line[0], page)
			checked++
		}
	}
	assert.Greater(t, checked, 20)
}
