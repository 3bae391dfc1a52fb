package status

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnExcerptKeepsTheLineThatNamesTheError(t *testing.T) {
	noise := slices.Repeat([]string{"frame"}, 30)
	assert.Equal(t, append(noise[:9:9], "ValueError: x"), excerpt(slices.Concat([]string{"error: old"}, noise, []string{"ValueError: x"})))
	assert.Equal(t, append([]string{"panic: nil map", "..."}, noise[:8]...), excerpt(slices.Concat(noise, []string{"panic: nil map"}, noise)))
	assert.Empty(t, excerpt(nil))
}
