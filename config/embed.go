// Package config holds the manifests that the kubectl plugin needs where it has no cluster.
package config

import "embed"

// Files are the built-in runtimes and the presets.
//
//go:embed runtimes presets
var Files embed.FS
