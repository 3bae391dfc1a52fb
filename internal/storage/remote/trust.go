package remote

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// NewTLSConfig trusts the system's authorities and those of the pod's CA bundle.
func NewTLSConfig(vars env.Vars) (*tls.Config, error) {
	config := &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	setting, file := "AWS_CA_BUNDLE", vars.Get("AWS_CA_BUNDLE")
	if dir := vars.Get("CA_BUNDLE_VOLUME_MOUNT_POINT"); file == "" && dir != "" {
		setting, file = "CA_BUNDLE_VOLUME_MOUNT_POINT", filepath.Join(dir, "cabundle.crt")
	}
	if file == "" {
		return config, nil
	}
	bundle, err := os.ReadFile(file)
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot read the CA bundle that %s names: %w", setting, err)
	}
	return config, Trust(config, bundle, "the CA bundle "+file)
}

// Trust adds the authorities in a PEM bundle to those that config trusts.
func Trust(config *tls.Config, bundle []byte, name string) error {
	if config.RootCAs == nil {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
	}
	// Files that were joined into a bundle may each have brought a byte order mark.
	text := usertext.Trim(string(usertext.Decode(bundle)))
	if !config.RootCAs.AppendCertsFromPEM([]byte(text)) {
		return fault.New(fault.Invalid, "%s holds no PEM certificate; each must start with a -----BEGIN CERTIFICATE----- line", name)
	}
	return nil
}
