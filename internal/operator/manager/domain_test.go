package manager

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClusterDomain(t *testing.T) {
	resolvConf := filepath.Join(t.TempDir(), "resolv.conf")
	assert.Equal(t, "cluster.local", clusterDomain("", resolvConf))
	require.NoError(t, os.WriteFile(resolvConf, []byte("nameserver 10.96.0.10\nsearch ns.svc.corp.example svc.corp.example. corp.example\n"), 0o600))
	assert.Equal(t, "corp.example", clusterDomain("", resolvConf))
	assert.Equal(t, "given.example", clusterDomain(" given.example.\n", resolvConf))
}
