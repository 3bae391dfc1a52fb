package tree

import (
	"golang.org/x/sys/unix"

	"github.com/berth-serving/berth/internal/base/bytesize"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// CheckSpace fails if the file system of dir cannot take need more bytes.
func CheckSpace(dir string, need int64) error {
	var stat unix.Statfs_t
	// Some FUSE file systems give no figures. The write will tell.
	known := unix.Statfs(dir, &stat) == nil && stat.Blocks > 0
	if free := stat.Bavail * uint64(stat.Bsize); known && need > 0 && uint64(need) > free {
		return fault.New(fault.DiskFull, "the disk is full: %s more is needed and %s is free", Size(need), Size(free))
	}
	return nil
}

// Size is a number of bytes that prints in binary units.
type Size = bytesize.Size
