// Package berth_test checks the repository as a whole: its charts, its manual and its import rules.
package berth_test

import (
	"log"
	"os"
	"testing"

	"github.com/berth-serving/berth/internal/testing/tool"
)

// TestMain lets the tests name files as the docs do, from the repository's root.
func TestMain(m *testing.M) {
	if err := os.Chdir(tool.Root()); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
