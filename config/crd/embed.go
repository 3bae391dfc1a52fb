// Package crd holds the generated CRDs, so that a manager can install its own.
package crd

import "embed"

// Files has one file for each CRD, named after it.
//
//go:embed *.yaml
var Files embed.FS
