//go:build !linux

package agent

import "io/fs"

// changeTime lets the package build on a developer's machine. Nodes run Linux.
func changeTime(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }
