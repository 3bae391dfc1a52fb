package signature

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/signature/signaturetest"
	"github.com/berth-serving/berth/internal/storage/storagetest"
	"github.com/berth-serving/berth/internal/testing/property"
)

type content = map[string]string

func ruleOf(signers ...origin.Signer) origin.Rule {
	return origin.Rule{Policy: "SignaturePolicy p", Signers: signers}
}

func verifyFiles(t *testing.T, model content, rules ...origin.Rule) (string, error) {
	t.Helper()
	files := Files{}
	require.NoError(t, files.AddFolder(storagetest.Write(t, model)))
	signer, err := Rules(rules).Verify(t.Context(), files, func(string) bool { return true })
	if err != nil {
		assert.Equal(t, fault.Unsigned, fault.KindOf(err), err)
	}
	return signer, err
}

func edited(model content, name, text string) content {
	model = maps.Clone(model)
	if model[name] = text; text == "" {
		delete(model, name)
	}
	return model
}

// publicRoot is that of sigstore.dev, which sigstore-go ships as an example.
func publicRoot(t *testing.T) string {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/sigstore/sigstore-go").Output()
	require.NoError(t, err)
	root, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "examples", "trusted-root-public-good.json"))
	require.NoError(t, err)
	return string(root)
}

const publishedIssuer = "https://sigstore.verify.ibm.com/oauth2"

func TestSignaturesThatModelSigningMade(t *testing.T) {
	rule := ruleOf(
		origin.Signer{Name: "certificate", Roots: signaturetest.Published("authority.pem"), Identity: "intermediate-ca"},
		origin.Signer{Name: "key", Key: signaturetest.Published("key.pem")},
		origin.Signer{Name: "keyless", Issuer: publishedIssuer, IdentityPattern: `.*@us\.ibm\.com`},
	)
	rule.TrustedRoot = publicRoot(t)
	for _, method := range []string{"key", "certificate", "keyless"} {
		model := edited(signaturetest.PublishedModel(method), "ignore-me", "the signature lists this path as ignored")
		signer, err := verifyFiles(t, edited(model, ".gitattributes", "*.bin lfs"), rule)
		require.NoError(t, err, method)
		assert.Equal(t, method, signer)
		for phrase, other := range map[string]content{
			`"signme-2" has changed`:             edited(model, "signme-2", "signme-3"),
			`"signme-1" is missing`:              edited(model, "signme-1", ""),
			`"sub/.gitignore" is not listed`:     edited(model, "sub/.gitignore", "x"),
			`such as ".git/other", have more`:    edited(model, ".git/other", strings.Repeat("x", maxIgnored+1)),
			"there is no model.sig":              edited(model, FileName, ""),
			"is not a Sigstore bundle":           edited(model, FileName, "{}"),
			"has more than 16 MiB":               edited(model, FileName, strings.Repeat(" ", maxSize+1)),
			"not from a signer that SignaturePo": edited(model, FileName, strings.Replace(model[FileName], "ewogICJf", "ewoJICJf", 1)),
		} {
			_, err := verifyFiles(t, other, rule)
			assert.ErrorContains(t, err, phrase, method)
		}
	}
}

func TestAKeylessIdentityMustMatchWhole(t *testing.T) {
	root := publicRoot(t)
	for _, c := range []struct {
		signer       origin.Signer
		root, phrase string
	}{
		{origin.Signer{Issuer: publishedIssuer, IdentityPattern: `us\.ibm|nobody`}, root, "expected SAN"},
		{origin.Signer{Issuer: publishedIssuer, Identity: "someone@example.com"}, root, "expected SAN"},
		{origin.Signer{Issuer: "https://accounts.example.com", IdentityPattern: ".*"}, root, "expected issuer"},
		{origin.Signer{Issuer: publishedIssuer, IdentityPattern: ".*"}, `{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`, "log"},
		{origin.Signer{Issuer: publishedIssuer, IdentityPattern: ".*"}, `{}`, "spec.trustedRoot cannot be read"},
	} {
		_, err := verifyFiles(t, signaturetest.PublishedModel("keyless"), origin.Rule{Signers: []origin.Signer{c.signer}, TrustedRoot: c.root})
		assert.ErrorContains(t, err, c.phrase)
	}
}

func TestEveryRuleMustBeSatisfied(t *testing.T) {
	ours, theirs := signaturetest.NewSigner(t), signaturetest.NewSigner(t)
	administrator := origin.Rule{Policy: "ClusterSignaturePolicy all", Signers: []origin.Signer{{Name: "release", Key: theirs.Public}}}
	_, err := verifyFiles(t, ours.Sign(t, content{"w": "1"}), ruleOf(origin.Signer{Name: "me", Key: ours.Public}), administrator)
	assert.EqualError(t, err, "model.sig is not from a signer that ClusterSignaturePolicy all accepts (release: it was made with another key, or changed since)")
}

func TestCertificates(t *testing.T) {
	authority, now := signaturetest.NewSigner(t), time.Now()
	issue := func(template, parent *x509.Certificate, to *signaturetest.Signer) []byte {
		template.SerialNumber, template.NotBefore, template.NotAfter = big.NewInt(1), now.Add(-time.Hour), cmp.Or(template.NotAfter, now.Add(time.Hour))
		der, err := x509.CreateCertificate(rand.Reader, template, parent, to.Key.Public(), authority.Key)
		require.NoError(t, err)
		return der
	}
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	trusted := origin.Signer{Name: "team", Identity: "ml@example.com", Roots: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issue(ca, ca, authority)}))}
	for phrase, change := range map[string]func(*x509.Certificate){
		"":                       func(*x509.Certificate) {},
		"has expired":            func(c *x509.Certificate) { c.NotAfter = now.Add(-time.Minute) },
		"incompatible key usage": func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} },
		"not meant for signing":  func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement },
		"its certificate is for": func(c *x509.Certificate) { c.EmailAddresses = []string{"web@example.com"} },
	} {
		signer, leaf := signaturetest.NewSigner(t), &x509.Certificate{EmailAddresses: []string{trusted.Identity}, KeyUsage: x509.KeyUsageDigitalSignature}
		change(leaf)
		signer.Chain = [][]byte{issue(leaf, ca, signer)}
		_, err := verifyFiles(t, signer.Sign(t, content{"w": "1"}), ruleOf(trusted))
		if phrase != "" {
			assert.ErrorContains(t, err, phrase)
			continue
		}
		require.NoError(t, err)
		borrower := signaturetest.NewSigner(t)
		borrower.Chain = signer.Chain
		_, err = verifyFiles(t, borrower.Sign(t, content{"w": "1"}), ruleOf(trusted))
		assert.ErrorContains(t, err, "made with another key")
	}
	_, err := verifyFiles(t, signaturetest.PublishedModel("certificate"), ruleOf(trusted))
	assert.ErrorContains(t, err, "unknown authority")
}

func TestALinkIsRefused(t *testing.T) {
	dir := storagetest.Write(t, content{"w": "1"})
	require.NoError(t, os.Symlink("w", filepath.Join(dir, "link")))
	assert.ErrorContains(t, Files{}.AddFolder(dir), `"link" is a link`)
}

func TestAnUnknownHashNamesTheKnownOnes(t *testing.T) {
	signer := signaturetest.NewSigner(t)
	signer.Algorithm = "blake3"
	_, err := verifyFiles(t, signer.Sign(t, content{"w": "1"}), ruleOf(origin.Signer{Key: signer.Public}))
	assert.ErrorContains(t, err, "with sha256 or blake2b")
}

func TestOnlyTheSignedFilesPass(t *testing.T) {
	signer := signaturetest.NewSigner(t)
	rule := ruleOf(origin.Signer{Key: signer.Public})
	property.Check(t, func(rt *rapid.T) {
		signer.ShardSize, signer.Algorithm = rapid.IntRange(0, 4).Draw(rt, "shard"), rapid.SampledFrom([]string{"sha256", "blake2b"}).Draw(rt, "hash")
		signer.Hash = hashes[signer.Algorithm]
		names, texts := rapid.StringMatching(`(d/)?[ab](:1:2)?`), rapid.StringMatching(`[xy]{1,12}`)
		model := signer.Sign(t, rapid.MapOfN(names, texts, 1, 4).Draw(rt, "files"))
		_, err := verifyFiles(t, model, rule)
		require.NoError(rt, err)

		name := names.Draw(rt, "name")
		other := rapid.OneOf(texts, rapid.Just(""), rapid.Just(model[name]+"x")).Draw(rt, "text")
		_, err = verifyFiles(t, edited(model, name, other), rule)
		require.Equal(rt, other == model[name], err == nil, "%v", err)
	})
}

func TestAnyStatementIsReadOrRefused(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), rapid.StringMatching(`a(:-?\d{0,25}){0,3}`)).Draw(t, "name")
		m := &manifest{algorithm: "sha256", sharded: true, pieces: map[string][]piece{}}
		if _, err := m.add(resource{Name: name, Algorithm: "sha256-sharded-4", Digest: "00"}); err != nil {
			require.Equal(t, fault.Unsigned, fault.KindOf(err))
		}
		for path, pieces := range m.pieces {
			require.True(t, strings.HasPrefix(name, path+":") && 0 <= pieces[0].start && pieces[0].start < pieces[0].end, "%q gives %q %v", name, path, pieces)
		}
	})
}
