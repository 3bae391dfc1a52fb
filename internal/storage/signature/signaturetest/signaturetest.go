// Package signaturetest signs models for tests, and has some that the model-signing package has signed.
package signaturetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"embed"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"hash"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed published
var published embed.FS

// Published returns a file of the folder published, whose README says where it comes from.
func Published(name string) string {
	data, err := published.ReadFile("published/" + name)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// PublishedModel returns the files that model-signing has signed by a method: key, certificate or keyless.
func PublishedModel(method string) map[string]string {
	files := map[string]string{"signme-1": "signme-1", "signme-2": "signme-2", "model.sig": Published(method + ".sig")}
	if method == "key" {
		files["signme-1"] += "\n"
	}
	return files
}

// A Signer writes signatures as `model_signing sign key` does.
type Signer struct {
	Key *ecdsa.PrivateKey
	// Public is the key for a policy, in PEM.
	Public string
	// Chain, if set, makes it `sign certificate`. It starts with the key's own certificate.
	Chain [][]byte
	// ShardSize, if not zero, has ranges of files hashed.
	ShardSize int
	// Algorithm names Hash.
	Algorithm string
	Hash      func() hash.Hash
}

// NewSigner returns one with a new P-256 key.
func NewSigner(t testing.TB) *Signer {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	require.NoError(t, err)
	return &Signer{Key: key, Public: string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})), Algorithm: "sha256", Hash: sha256.New}
}

type object = map[string]any

// Sign returns the files with their model.sig.
func (s *Signer) Sign(t testing.TB, files map[string]string) map[string]string {
	t.Helper()
	const payloadType = "application/vnd.in-toto+json"
	payload, err := json.Marshal(s.statement(files))
	require.NoError(t, err)
	digest := sha256.Sum256(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(payload), payload))
	signature, err := ecdsa.SignASN1(rand.Reader, s.Key, digest[:])
	require.NoError(t, err)
	material := object{"publicKey": object{"hint": fmt.Sprintf("%x", sha256.Sum256([]byte(s.Public)))}}
	if len(s.Chain) > 0 {
		var chain []object
		for _, certificate := range s.Chain {
			chain = append(chain, object{"rawBytes": certificate})
		}
		material = object{"x509CertificateChain": object{"certificates": chain}}
	}
	bundle, err := json.Marshal(object{
		"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "verificationMaterial": material,
		"dsseEnvelope": object{"payload": payload, "payloadType": payloadType, "signatures": []object{{"sig": signature}}},
	})
	require.NoError(t, err)
	files = maps.Clone(files)
	files["model.sig"] = string(bundle)
	return files
}

func (s *Signer) statement(files map[string]string) object {
	var resources []object
	total, how := sha256.New(), object{"method": "files", "hash_type": s.Algorithm, "allow_symlinks": false}
	add := func(name, content string) {
		h := s.Hash()
		h.Write([]byte(content))
		total.Write(h.Sum(nil))
		resources = append(resources, object{"name": name, "algorithm": s.Algorithm, "digest": hex.EncodeToString(h.Sum(nil))})
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if s.ShardSize == 0 {
			add(name, files[name])
			continue
		}
		how["method"], how["shard_size"] = "shards", s.ShardSize
		for start := 0; start < len(files[name]); start += s.ShardSize {
			end := min(start+s.ShardSize, len(files[name]))
			add(fmt.Sprintf("%s:%d:%d", name, start, end), files[name][start:end])
		}
	}
	return object{
		"_type": "https://in-toto.io/Statement/v1", "subject": []object{{"name": "model", "digest": object{"sha256": hex.EncodeToString(total.Sum(nil))}}},
		"predicateType": "https://model_signing/signature/v1.0", "predicate": object{"resources": resources, "serialization": how},
	}
}
