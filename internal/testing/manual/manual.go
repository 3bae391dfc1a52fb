// Package manual reads the examples and commands in docs/, and says which test runs each command.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/testing/tool"
)

// A Page is the name of a file in docs/.
type Page string

// Pages returns all, in the order of their names.
func Pages(t testing.TB) (pages []Page) {
	files, err := filepath.Glob(filepath.Join(tool.Root(), "docs", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		pages = append(pages, Page(filepath.Base(file)))
	}
	return pages
}

var fenced = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```")

// blocks returns each code block's whole text, language and content.
func (p Page) blocks(t testing.TB) [][]string {
	text, err := os.ReadFile(filepath.Join(tool.Root(), "docs", string(p)))
	require.NoError(t, err)
	return fenced.FindAllStringSubmatch(string(text), -1)
}

// Blocks returns the page's code blocks in one language.
func (p Page) Blocks(t testing.TB, language string) (contents []string) {
	for _, block := range p.blocks(t) {
		if block[1] == language {
			contents = append(contents, block[2])
		}
	}
	return contents
}

// Commands returns those that a runner is to run, in order. Each is a shell block, or the line after
// the prompt with which a sample of output begins.
func (p Page) Commands(t testing.TB, runner Runner) (commands []string) {
	for _, block := range p.blocks(t) {
		command := block[2]
		if sample, prompted := strings.CutPrefix(command, "$ "); prompted {
			command = sample[:strings.Index(sample, "\n")+1]
		} else if block[1] != "sh" {
			continue
		}
		if p.runnerOf(command) == runner {
			commands = append(commands, command)
		}
	}
	return commands
}

// A Runner is a test that runs some of the manual's commands.
type Runner int

const (
	// Models has Berth and real pods. It gets each command that no other takes.
	Models Runner = iota
	// Installation has only an API server, since it installs and removes Berth many times.
	Installation
	// OwnTest is the page's own, for a tutorial or a guide.
	OwnTest
	// Nobody runs the commands that start the tests themselves, or need a package from PyPI.
	Nobody
)

var installs = regexp.MustCompile(`(?m)^(helm|make) `)

func (p Page) runnerOf(command string) Runner {
	switch {
	case p == "testing.md" || strings.Contains(command, "model_signing "):
		return Nobody
	case p == "takeover.md" || strings.HasPrefix(string(p), "tutorial-") || strings.Contains(command, "team.yaml"):
		return OwnTest
	case p == "install.md" || p == "localmodel.md" || installs.MatchString(command):
		return Installation
	}
	return Models
}
