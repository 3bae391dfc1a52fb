// Package image builds container images without a container engine. They are reproducible and do
// not run as root.
package image

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	// user is numeric so that the kubelet can check runAsNonRoot. KServe's model servers use the
	// same id, so they own what the storage initializer downloads.
	user = "1000:1000"

	binDir   = "/usr/local/bin"
	caBundle = "/etc/ssl/certs/ca-certificates.crt"
)

// Static returns an image whose entry point is a statically linked program.
func Static(program, arch string) (v1.Image, error) {
	files, err := baseFiles()
	if err != nil {
		return nil, err
	}
	entrypoint := path.Join(binDir, filepath.Base(program))
	if err := files.addFile(entrypoint, program); err != nil {
		return nil, err
	}
	return assemble(files, arch, v1.Config{Entrypoint: []string{entrypoint}, Env: []string{"PATH=" + binDir}})
}

func baseFiles() (filesystem, error) {
	files := filesystem{}
	files.addDir("/tmp", 0o1777)
	files.addText("/etc/passwd", "root:x:0:0::/:/sbin/nologin\nberth:x:"+user+"::/tmp:/sbin/nologin\n")
	files.addText("/etc/group", "root:x:0:\nberth:x:1000:\n")

	source := cmp.Or(os.Getenv("SSL_CERT_FILE"), systemCABundle())
	if err := files.addFile(caBundle, source); err != nil {
		return nil, fmt.Errorf("images need CA certificates: install ca-certificates, or set SSL_CERT_FILE to a bundle: %w", err)
	}
	return files, nil
}

func systemCABundle() string {
	// Where Fedora, openSUSE and macOS keep theirs, after the usual place.
	for _, file := range []string{caBundle, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if _, err := os.Stat(file); err == nil {
			return file
		}
	}
	return caBundle
}

func assemble(files filesystem, arch string, config v1.Config) (v1.Image, error) {
	layer, err := files.layer()
	if err != nil {
		return nil, err
	}
	config.User = user
	return fromLayers(arch, config, layer)
}

func fromLayers(arch string, config v1.Config, layers ...v1.Layer) (v1.Image, error) {
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layers...)
}
