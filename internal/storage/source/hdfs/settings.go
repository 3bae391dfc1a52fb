package hdfs

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
)

const defaultSecretDir = "/var/secrets/kserve-hdfscreds"

var (
	textSettings = []string{
		"HDFS_NAMENODE", "HDFS_ROOTPATH", "USER_PROXY", "HEADERS", "N_THREADS", "TLS_SKIP_VERIFY",
		"KERBEROS_PRINCIPAL", "KERBEROS_CONFIG",
	}
	// fileSettings are base64 in a storage spec.
	fileSettings = []string{"TLS_CERT", "TLS_KEY", "TLS_CA", "KERBEROS_KEYTAB"}
)

// readSettings reads one file for each setting. The storage spec overrides them.
func readSettings(vars env.Vars) (env.Vars, error) {
	spec, err := vars.Spec()
	if err != nil {
		return nil, err
	}
	settings := env.Vars{}
	dir := cmp.Or(vars.Get("HDFS_SECRET_DIR"), defaultSecretDir)
	for _, name := range slices.Concat(textSettings, fileSettings) {
		value := []byte(spec.Get(name))
		switch {
		case len(value) == 0:
			if value, err = os.ReadFile(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, fault.New(fault.Invalid, "cannot read the HDFS setting %s: %w", name, err)
			}
		case slices.Contains(fileSettings, name):
			if value, err = base64.StdEncoding.AppendDecode(nil, value); err != nil {
				return nil, fault.New(fault.Invalid, "%s in the storage spec must be base64", name)
			}
		}
		settings[name] = string(usertext.Decode(value))
	}
	if settings.Get("HDFS_NAMENODE") == "" {
		return nil, fault.New(fault.Invalid, "HDFS_NAMENODE is not set in the storage spec or in %s", dir)
	}
	return settings, nil
}

func configureTLS(config *tls.Config, settings env.Vars) (err error) {
	if config.InsecureSkipVerify, err = settings.Bool("TLS_SKIP_VERIFY", false); err != nil {
		return err
	}
	if cert := settings.Get("TLS_CERT"); cert != "" {
		pair, err := tls.X509KeyPair([]byte(cert), []byte(cmp.Or(settings.Get("TLS_KEY"), cert)))
		if err != nil {
			return fault.New(fault.Invalid, "TLS_CERT and TLS_KEY are not a certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if ca := settings.Get("TLS_CA"); ca != "" {
		return remote.Trust(config, []byte(ca), "TLS_CA")
	}
	return nil
}
