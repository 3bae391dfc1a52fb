// Package origin is what the managers and the storage library agree on about where a model comes from:
// who must have signed it, which version of it a revision serves, and how registries are reached.
package origin

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
)

const (
	// RulesVariable holds a JSON array of Rule. A download must satisfy all of them.
	RulesVariable = "STORAGE_SIGNATURE_RULES"
	// RequireFlag goes with RulesVariable. A program that is too old to know the variable fails on
	// the flag, where it would otherwise skip the check.
	RequireFlag = "require-signature"
	// MountedFlag has the initializer check folders that are already filled, and download nothing.
	MountedFlag = "mounted"
)

// A Rule requires the signature of one of its signers.
type Rule struct {
	// Policy is the kind and name of the object that the rule comes from.
	Policy  string   `json:"policy"`
	Signers []Signer `json:"signers"`
	// TrustedRoot is Sigstore's trusted_root.json, for the keyless signers.
	TrustedRoot string `json:"trustedRoot,omitempty"`
	// Partial lets the download's patterns leave out signed files.
	Partial bool `json:"partial,omitempty"`
}

// A Signer has exactly one of Key, Roots and Issuer.
type Signer struct {
	Name string `json:"name"`
	// Key is a public key, and Roots are certificate authorities. Both are PEM.
	Key   string `json:"key,omitempty"`
	Roots string `json:"roots,omitempty"`
	// Issuer is the OpenID provider of a keyless signer.
	Issuer string `json:"issuer,omitempty"`
	// Identity is a name that the signer's certificate must have. IdentityPattern matches the whole of a keyless one.
	Identity        string `json:"identity,omitempty"`
	IdentityPattern string `json:"identityPattern,omitempty"`
}

// ParseRules reads the value of RulesVariable, which may be empty.
func ParseRules(text string) (rules []Rule, _ error) {
	if text == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &rules); err != nil || len(rules) == 0 {
		return nil, fmt.Errorf("%s must be a JSON array with at least one rule", RulesVariable)
	}
	for _, rule := range rules {
		if err := rule.Validate(); err != nil {
			return nil, fmt.Errorf("%s: %w", rule.Policy, err)
		}
	}
	return rules, nil
}

// Validate names the first field of the policy that cannot be used.
func (r Rule) Validate() error {
	if len(r.Signers) == 0 {
		return errors.New("spec.signers is empty; name at least one")
	}
	for i, s := range r.Signers {
		if err := s.validate(); err != nil {
			return fmt.Errorf("spec.signers[%d].%w", i, err)
		}
		if s.Issuer != "" && !json.Valid([]byte(r.TrustedRoot)) {
			return errors.New("spec.trustedRoot is not JSON; a keyless signer needs the text of Sigstore's trusted_root.json there")
		}
	}
	return nil
}

func (s Signer) validate() (err error) {
	switch {
	case s.Key != "":
		_, err = s.PublicKey()
	case s.Roots != "":
		_, err = s.Authorities()
	case s.Issuer == "" || (s.Identity == "") == (s.IdentityPattern == ""):
		err = errors.New("keyless needs an issuer, and one of identity and identityPattern")
	default:
		if _, bad := regexp.Compile(s.IdentityPattern); bad != nil {
			err = fmt.Errorf("keyless.identityPattern is no regular expression: %w", bad)
		}
	}
	return err
}

// PublicKey parses Key.
func (s Signer) PublicKey() (crypto.PublicKey, error) {
	if block, rest := pem.Decode([]byte(s.Key)); block != nil && !bytes.Contains(rest, []byte("-----BEGIN")) {
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("key must be one public key in PEM, as `openssl pkey -pubout` prints it")
}

// Authorities parses Roots.
func (s Signer) Authorities() (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(s.Roots)) {
		return nil, errors.New("certificate.roots holds no PEM certificate; each must start with a -----BEGIN CERTIFICATE----- line")
	}
	return pool, nil
}
