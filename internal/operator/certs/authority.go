// Package certs gives a manager's webhooks a certificate without cert-manager. A Secret holds the
// certificate authority; each replica signs its own short-lived certificate and keeps it in memory.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	authorityLifetime = 10 * 365 * 24 * time.Hour
	// renewBefore is how long before its end an authority gets a successor.
	renewBefore = 365 * 24 * time.Hour
	// trustDelay is how long a successor is published before it signs, so that every API server knows it.
	trustDelay   = 10 * time.Minute
	leafLifetime = 48 * time.Hour
	// clockSkew backdates certificates, for API servers whose clocks are behind.
	clockSkew = time.Hour
)

// Keys of the Secret. Each value is a PEM certificate and its key.
const (
	currentKey  = "current.pem"
	previousKey = "previous.pem"
)

// An authority can sign certificates.
type authority struct {
	tls.Certificate
	pem []byte
}

// parseAuthority returns nil for anything that cannot sign at the given time.
func parseAuthority(data []byte, now time.Time) *authority {
	pair, err := tls.X509KeyPair(data, data)
	if err != nil || !pair.Leaf.IsCA || now.After(pair.Leaf.NotAfter) {
		return nil
	}
	return &authority{pair, data}
}

func newAuthority(now time.Time) (*authority, error) {
	pair, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("berth-webhook-ca@%d", now.Unix())},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	key, err := keyutil.MarshalPrivateKeyToPEM(pair.PrivateKey)
	a := &authority{Certificate: *pair}
	a.pem = append(a.certificatePEM(), key...)
	return a, err
}

func (a *authority) certificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Leaf.Raw})
}

func (a *authority) issue(host string, now time.Time) (*tls.Certificate, error) {
	return sign(&x509.Certificate{
		DNSNames:    []string{host},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(leafLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a)
}

// sign makes a key and a certificate for it, which is self-signed if issuer is nil.
func sign(template *x509.Certificate, issuer *authority) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	parent, signer := template, any(key)
	if issuer != nil {
		parent, signer = issuer.Leaf, issuer.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// A keyring is the content of the Secret. Either authority may be nil.
type keyring struct{ current, previous *authority }

func parseKeyring(data map[string][]byte, now time.Time) keyring {
	return keyring{parseAuthority(data[currentKey], now), parseAuthority(data[previousKey], now)}
}

func (k keyring) data() map[string][]byte {
	data := map[string][]byte{currentKey: k.current.pem}
	if k.previous != nil {
		data[previousKey] = k.previous.pem
	}
	return data
}

// renewed returns k with a current authority that has plenty of life left.
func (k keyring) renewed(now time.Time) (keyring, error) {
	if k.current != nil && now.Add(renewBefore).Before(k.current.Leaf.NotAfter) {
		return k, nil
	}
	successor, err := newAuthority(now)
	return keyring{current: successor, previous: k.current}, err
}

func (k keyring) bundle() []byte {
	bundle := k.current.certificatePEM()
	if k.previous != nil {
		bundle = append(bundle, k.previous.certificatePEM()...)
	}
	return bundle
}

func (k keyring) signer(now time.Time) *authority {
	created := k.current.Leaf.NotBefore.Add(clockSkew)
	if k.previous != nil && now.Before(created.Add(trustDelay)) && now.Before(k.previous.Leaf.NotAfter) {
		return k.previous
	}
	return k.current
}
