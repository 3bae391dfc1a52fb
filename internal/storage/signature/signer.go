package signature

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	sigstore "github.com/sigstore/sigstore/pkg/signature"

	"github.com/berth-serving/berth/internal/contract/origin"
)

// findSigner returns the name of the rule's signer who made the signature.
func findSigner(rule origin.Rule, signed *protobundle.Bundle) (string, error) {
	var reasons []string
	for _, signer := range rule.Signers {
		var err error
		switch {
		case signer.Key != "":
			err = checkKey(signer, signed)
		case signer.Roots != "":
			err = checkCertificate(signer, signed)
		default:
			err = checkKeyless(signer, rule.TrustedRoot, signed)
		}
		if err == nil {
			return signer.Name, nil
		}
		reasons = append(reasons, fmt.Sprintf("%s: %.250s", signer.Name, err))
	}
	return "", refusal("%s is not from a signer that %s accepts (%s)", FileName, rule.Policy, strings.Join(reasons, "; "))
}

func checkKey(signer origin.Signer, signed *protobundle.Bundle) error {
	key, err := signer.PublicKey()
	if err != nil {
		return err
	}
	return checkWith(key, signed)
}

// checkWith checks the envelope alone. What the bundle says of its key is not signed, and so proves nothing.
func checkWith(key crypto.PublicKey, signed *protobundle.Bundle) error {
	verifier, err := sigstore.LoadDefaultVerifier(key)
	if err != nil {
		return err
	}
	trusted := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		return root.NewExpiringKey(verifier, time.Time{}, time.Time{}), nil
	})
	bare := &protobundle.Bundle{MediaType: signed.GetMediaType(), Content: signed.GetContent(), VerificationMaterial: &protobundle.VerificationMaterial{
		Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &protocommon.PublicKeyIdentifier{}},
	}}
	err = check(bare, trusted, verify.WithKey(), verify.WithNoObserverTimestamps())
	if err != nil && strings.Contains(err.Error(), "accepted signatures do not match threshold") { // The library has no type for this error.
		return errors.New("it was made with another key, or changed since")
	}
	return err
}

// checkCertificate checks the chain itself, since sigstore-go expects a log or a timestamp to vouch for a certificate.
func checkCertificate(signer origin.Signer, signed *protobundle.Bundle) error {
	roots, err := signer.Authorities()
	if err != nil {
		return err
	}
	var leaf *x509.Certificate
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning}}
	for _, raw := range signed.GetVerificationMaterial().GetX509CertificateChain().GetCertificates() {
		certificate, err := x509.ParseCertificate(raw.GetRawBytes())
		if err != nil {
			return err
		}
		leaf = cmp.Or(leaf, certificate)
		options.Intermediates.AddCert(certificate)
	}
	if leaf == nil {
		return errors.New("it has no certificate chain")
	}
	if _, err := leaf.Verify(options); err != nil {
		return err
	}
	if leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0 && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageCodeSigning) {
		return errors.New("its certificate is not meant for signing")
	}
	if names := namesOf(leaf); signer.Identity != "" && !slices.Contains(names, signer.Identity) {
		return fmt.Errorf("its certificate is for %q", names)
	}
	return checkWith(leaf.PublicKey, signed)
}

func namesOf(c *x509.Certificate) []string {
	names := slices.Concat([]string{c.Subject.CommonName}, c.EmailAddresses, c.DNSNames)
	for _, uri := range c.URIs {
		names = append(names, uri.String())
	}
	return names
}

func checkKeyless(signer origin.Signer, trustedRoot string, signed *protobundle.Bundle) error {
	if signed.GetVerificationMaterial().GetCertificate() == nil {
		return errors.New("it is not a keyless signature")
	}
	trusted, err := root.NewTrustedRootFromJSON([]byte(trustedRoot))
	if err != nil {
		return fmt.Errorf("the policy's spec.trustedRoot cannot be read: %w", err)
	}
	var pattern string
	if signer.IdentityPattern != "" {
		pattern = "^(?:" + signer.IdentityPattern + ")$" // The library would accept a match anywhere in the identity.
	}
	identity, err := verify.NewShortCertificateIdentity(signer.Issuer, "", signer.Identity, pattern)
	if err != nil {
		return err
	}
	options := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if len(trusted.CTLogs()) > 0 { // A private Sigstore may have no such log.
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	return check(signed, trusted, verify.WithCertificateIdentity(identity), options...)
}

func check(signed *protobundle.Bundle, trusted root.TrustedMaterial, who verify.PolicyOption, options ...verify.VerifierOption) error {
	entity, err := bundle.NewBundle(signed)
	if err != nil {
		return err
	}
	verifier, err := verify.NewVerifier(trusted, options...)
	if err != nil {
		return err
	}
	// The artifact is a folder, which the library cannot read. The caller compares it with the statement.
	_, err = verifier.Verify(entity, verify.NewPolicy(verify.WithoutArtifactUnsafe(), who))
	return err
}
