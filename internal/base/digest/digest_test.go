package digest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/base/digest"
)

func TestDigestsNeverChange(t *testing.T) {
	assert.Equal(t, "ba7816bf8f01cfea", digest.Bytes([]byte("abc")))
	got, err := digest.JSON(map[string]string{"b": "", "a": "1"})
	require.NoError(t, err)
	assert.Equal(t, digest.Bytes([]byte(`{"a":"1","b":""}`)), got)
}
