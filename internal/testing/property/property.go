// Package property runs property tests repeatably.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check checks a property with a fixed seed, so that a run can be repeated. Pass -rapid.seed
// and -rapid.checks to search further.
func Check(t *testing.T, check func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, check)
}
