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

const defaultBundleDir = "/etc/ssl/custom-certs"

// NewTLSConfig trusts the system's authorities and those of the pod's CA bundles. An error says that a
// bundle is bad, and the config can still be used.
func NewTLSConfig(vars env.Vars) (*tls.Config, error) {
	config := &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	dir := vars.Get("CA_BUNDLE_VOLUME_MOUNT_POINT")
	if dir == "" && vars.Get("CA_BUNDLE_CONFIGMAP_NAME") != "" {
		dir = defaultBundleDir
	}
	var err error
	if dir != "" {
		err = trustFile(config, "CA_BUNDLE_VOLUME_MOUNT_POINT", filepath.Join(dir, "cabundle.crt"))
	}
	// Where this is set, the mounted ConfigMap need not have a cabundle.crt too.
	if file := vars.Get("AWS_CA_BUNDLE"); file != "" {
		err = trustFile(config, "AWS_CA_BUNDLE", file)
	}
	return config, err
}

func trustFile(config *tls.Config, setting, file string) error {
	bundle, err := os.ReadFile(file)
	if err != nil {
		return fault.New(fault.Invalid, "cannot read the CA bundle that %s names: %w", setting, err)
	}
	return Trust(config, bundle, "the CA bundle "+file)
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
