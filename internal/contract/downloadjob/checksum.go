package downloadjob

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/base/digest"
)

// CopyChecksum is the same for copies with the same files. It takes the SHA-256 of each file by its path, and
// is empty while one is unknown.
func CopyChecksum(sums map[string]string) string {
	sums = maps.Clone(sums)
	maps.DeleteFunc(sums, func(path, _ string) bool { return isHidden(path) })
	if slices.Contains(slices.Collect(maps.Values(sums)), "") {
		return ""
	}
	sum, _ := digest.JSON(sums) // Strings always marshal.
	return sum
}

// isHidden files do not count, since KServe's downloads leave their own records in .cache.
func isHidden(path string) bool { return strings.Contains("/"+path, "/.") }

// ReadCopyChecksum returns the CopyChecksum of a download's folder.
func ReadCopyChecksum(folder fs.FS) (string, error) {
	sums := map[string]string{}
	err := fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !isHidden(path) {
			sums[path], err = fileChecksum(folder, path)
		}
		return err
	})
	return CopyChecksum(sums), err
}

func fileChecksum(folder fs.FS, path string) (string, error) {
	file, err := folder.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
