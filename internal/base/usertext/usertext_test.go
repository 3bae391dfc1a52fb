package usertext_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/internal/base/usertext"
)

func TestDecode(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "{}": "{}", "\uFEFF{}": "{}", "\xff\xfe{\x00}\x00": "{}", "\xfe\xff\x00{\x00}": "{}", "\x05\x02\xff\x00": "\x05\x02\xff\x00",
	} {
		assert.Equal(t, want, string(usertext.Decode([]byte(saved))), "%q", saved)
	}
}

func TestTrim(t *testing.T) {
	assert.Equal(t, "https://store", usertext.Trim("\uFEFF https://\uFEFFstore\r\n"))
}
