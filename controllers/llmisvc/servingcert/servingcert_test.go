package servingcert_test

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/berth-serving/berth/controllers/llmisvc/servingcert"
)

var now = time.Now()

// secrets are the two of one service.
type secrets struct {
	servingcert.Certificate
	authority servingcert.Authority
}

func (s secrets) ensure(t *testing.T, at time.Time, restarting bool, hosts ...string) (next secrets) {
	var err error
	next.Certificate, next.authority, err = servingcert.Ensure(s.Certificate, s.authority, hosts, restarting, at)
	require.NoError(t, err)
	return next
}

// verify checks s as a client would that read the authority of trusted.
func (s secrets) verify(t *testing.T, trusted secrets, host string) error {
	pair, err := tls.X509KeyPair(s.Data["tls.crt"], s.Data["tls.key"])
	require.NoError(t, err)
	roots, err := cert.NewPoolFromBytes(trusted.Data["ca.crt"])
	require.NoError(t, err)
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	return err
}

func (s secrets) podsCanSign() bool {
	_, err := tls.X509KeyPair(s.Data["ca.crt"], s.Data["tls.key"])
	return err == nil
}

func TestEnsure(t *testing.T) {
	first := secrets{}.ensure(t, now, false, "a.ns.svc", "10.0.0.1")
	assert.NoError(t, first.verify(t, first, "a.ns.svc"))
	assert.False(t, first.podsCanSign())
	assert.Equal(t, first, first.ensure(t, now, true, "10.0.0.1"), "a name too many does no harm")

	grown := first.ensure(t, now, false, "a.ns.svc", "fd00::2")
	assert.NoError(t, grown.verify(t, first, "fd00::2"), "a client that started earlier trusts a new pod")
	assert.Equal(t, first.RenewAt, grown.RenewAt)

	renewed := first.ensure(t, first.RenewAt, false, "a.ns.svc")
	assert.NotEqual(t, first.Data["ca.crt"], renewed.Data["ca.crt"])
	assert.True(t, renewed.RenewAt.After(first.RenewAt))

	other := secrets{}.ensure(t, now, false)
	halfStored := secrets{first.Certificate, other.authority}.ensure(t, now, false, "a.ns.svc")
	assert.NoError(t, halfStored.verify(t, other, "a.ns.svc"), "the certificate follows a new authority")

	keyLost := secrets{Certificate: first.Certificate}
	assert.Equal(t, keyLost, keyLost.ensure(t, now, false, "a.ns.svc"), "a lost authority breaks no running client")

	first.Data["tls.key"] = []byte("damaged")
	assert.NoError(t, first.ensure(t, now, false, "a.ns.svc").verify(t, first, "a.ns.svc"))
}

func TestAnAuthorityWhoseKeyThePodsHad(t *testing.T) {
	old := secrets{Certificate: servingcert.Certificate{Data: maps.Clone(secrets{}.ensure(t, now, false).authority.Data)}}
	old.Data["ca.crt"] = old.Data["tls.crt"]
	require.True(t, old.podsCanSign())

	kept := old.ensure(t, now, false, "a.ns.svc")
	assert.False(t, kept.podsCanSign())
	assert.True(t, kept.authority.Exposed)
	assert.NoError(t, kept.verify(t, old, "a.ns.svc"), "running clients still trust it")
	assert.Equal(t, kept, kept.ensure(t, now, false, "a.ns.svc"))

	replaced := kept.ensure(t, now, true, "a.ns.svc")
	assert.False(t, replaced.authority.Exposed)
	assert.NoError(t, replaced.verify(t, replaced, "a.ns.svc"))
	assert.Error(t, kept.verify(t, replaced, "a.ns.svc"), "what the old key signs is no longer trusted")
}
