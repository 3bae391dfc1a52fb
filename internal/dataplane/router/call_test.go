package router

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTLSIsLeftToAMeshOnlyInsideTheCluster(t *testing.T) {
	c := &caller{inMesh: func() bool { return true }}
	for host, want := range map[string]string{
		"m": "http", "m.ns.svc": "http", "m.ns.svc.cluster.local:443": "http", "10.0.0.1": "http",
		"api.example.com": "https", "svc.example.com": "https", "192.0.2.1": "https",
	} {
		assert.Equal(t, want, c.newRequest(t.Context(), &url.URL{Scheme: "https", Host: host}, nil, nil).URL.Scheme, host)
	}
}
