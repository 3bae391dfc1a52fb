package agent

import (
	"io/fs"
	"syscall"
)

// changeTime returns when a file was last written or had its times set, in nanoseconds. No user can set it back.
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
