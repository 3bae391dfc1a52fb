package router_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-serving/berth/internal/dataplane/drain"
	"github.com/berth-serving/berth/internal/dataplane/router"
)

// issue writes the named files of a new pair into dir, and returns a client that trusts only that pair.
func issue(t *testing.T, dir string, names ...string) *http.Client {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(t, err)
	for _, name := range names {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), map[string][]byte{"tls.crt": certificate, "tls.key": key}[name], 0o600))
	}
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(certificate))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func TestTLSFollowsARenewal(t *testing.T) {
	dir, clock := t.TempDir(), clocktesting.NewFakeClock(time.Now())
	_, err := router.NewTLSConfig(dir, clock)
	require.ErrorContains(t, err, "tls.crt")

	first := issue(t, dir, "tls.crt", "tls.key")
	config, err := router.NewTLSConfig(dir, clock)
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	require.NoError(t, err)
	server := newFixture(t).server(root("Sequence", "{to: /wrap/a}"), drain.New(0))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	call := func(c *http.Client) string {
		resp, err := c.Post("https://"+listener.Addr().String(), "", strings.NewReader("1"))
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body)
	}
	assert.JSONEq(t, `{"a":1}`, call(first))

	issue(t, dir, "tls.crt")
	clock.Step(time.Hour)
	assert.JSONEq(t, `{"a":1}`, call(first), "half a renewal leaves the old pair in use")

	second := issue(t, dir, "tls.crt", "tls.key")
	assert.JSONEq(t, `{"a":1}`, call(second))
	assert.Contains(t, call(first), "unknown authority")
}
