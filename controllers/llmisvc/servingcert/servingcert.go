// Package servingcert makes the certificate with which the pods of one service talk to each other.
package servingcert

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// AuthorityKey is the Secret's key for the certificate to trust.
const AuthorityKey = "ca.crt"

const (
	lifetime = 4380 * 24 * time.Hour
	renewal  = 2920 * 24 * time.Hour
	// clockSkew backdates certificates, for nodes whose clocks are behind.
	clockSkew = time.Hour
)

// A Certificate is the content of the Secret that the pods mount.
type Certificate struct {
	Data    map[string][]byte
	RenewAt time.Time
}

// An Authority is the content of the Secret that signs it. Either may be empty.
type Authority struct {
	Data map[string][]byte
	// Exposed is true if the pods have had its key, as they do under KServe and under Berth 0.2.
	Exposed bool
}

// Ensure returns have and its authority if those are valid and cover the hosts, which are names
// and addresses, and otherwise new ones. A zero RenewAt stands for the usual time.
//
// Clients read the authority once, when they start, and must still trust a pod that came later.
// So for new hosts only the leaf changes, and an exposed authority is replaced only if all pods restart.
func Ensure(have Certificate, authority Authority, hosts []string, restarting bool, now time.Time) (Certificate, Authority, error) {
	leaf, leafErr := keyPair(have.Data)
	if leafErr == nil && have.RenewAt.IsZero() {
		have.RenewAt = leaf.Leaf.NotAfter.Add(renewal - lifetime)
	}
	shared := Authority{Exposed: true, Data: map[string][]byte{corev1.TLSCertKey: have.Data[AuthorityKey], corev1.TLSPrivateKeyKey: have.Data[corev1.TLSPrivateKeyKey]}}
	_, err := keyPair(shared.Data)
	sharesKey := err == nil
	if sharesKey {
		authority = shared
	}
	signer, signerErr := keyPair(authority.Data)
	due := leafErr == nil && (!now.Before(have.RenewAt) || !now.Before(leaf.Leaf.NotAfter))
	covers := leafErr == nil && !slices.ContainsFunc(hosts, func(host string) bool { return leaf.Leaf.VerifyHostname(host) != nil })
	switch {
	case due || (authority.Exposed && restarting):
		return renew(hosts, now)
	case signerErr != nil || !signer.Leaf.IsCA || !now.Before(signer.Leaf.NotAfter):
		if !covers || len(have.Data[AuthorityKey]) == 0 {
			return renew(hosts, now)
		}
		return have, authority, nil // Nothing can sign another, and none is needed yet.
	case covers && !sharesKey && bytes.Equal(have.Data[AuthorityKey], authority.Data[corev1.TLSCertKey]):
		return have, authority, nil
	}
	issued, err := issue(signer, authority, hosts)
	if !have.RenewAt.IsZero() {
		issued.RenewAt = have.RenewAt
	}
	return issued, authority, err
}

func keyPair(data map[string][]byte) (tls.Certificate, error) {
	return tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
}

// renew makes an authority, and a certificate under it.
func renew(hosts []string, now time.Time) (c Certificate, a Authority, err error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Berth service authority"}, NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	if a.Data, err = sign(template, nil); err != nil {
		return c, a, err
	}
	signer, err := keyPair(a.Data)
	if err == nil {
		c, err = issue(signer, a, hosts)
	}
	return c, a, err
}

// issue makes a certificate that lasts as long as its authority.
func issue(signer tls.Certificate, authority Authority, hosts []string) (Certificate, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Berth service"}, NotBefore: signer.Leaf.NotBefore, NotAfter: signer.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	data, err := sign(template, &signer)
	if err != nil {
		return Certificate{}, err
	}
	data[AuthorityKey] = authority.Data[corev1.TLSCertKey]
	return Certificate{Data: data, RenewAt: signer.Leaf.NotAfter.Add(renewal - lifetime)}, nil
}

// sign returns a new key and its certificate, as a TLS Secret's data. With no signer, it signs itself.
func sign(template *x509.Certificate, signer *tls.Certificate) (map[string][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return map[string][]byte{corev1.TLSCertKey: encode("CERTIFICATE", certificate), corev1.TLSPrivateKeyKey: encode("PRIVATE KEY", private)}, err
}
