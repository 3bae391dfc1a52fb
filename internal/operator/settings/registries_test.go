package settings

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRegistrySettingsNameTheirBadFields(t *testing.T) {
	_, faults := Parse(Installation{}, map[string]string{"storageInitializer": `{"ociPlainHttpRegistries": ["[::1]:5000", "http://r"],
		"ociMirrors": [{"registry": "*", "url": "http://{node}:30020"}, {"registry": "r/team", "url": "https://me:hunter22@m"}]}`})
	fault := faults["storageInitializer"]
	require.Error(t, fault)
	assert.Equal(t, []string{"ociPlainHttpRegistries[1]", "ociMirrors[1].registry", "ociMirrors[1].url"}, regexp.MustCompile(`oci[\w\[\].]+`).FindAllString(fault.Error(), -1))
	assert.NotContains(t, fault.Error(), "hunter22")
}
