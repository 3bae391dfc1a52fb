package downloadjob

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
)

const (
	// EarlierDir is in a download's folder. It has hard links to the files of another version of the source, and
	// their versions. Pods may be using those files, so they lie where another image will not overwrite them.
	EarlierDir = ScratchPrefix + "earlier"

	versionsName   = ScratchPrefix + "versions"
	versionsFormat = "%q %q\n"
	maxVersions    = 64 << 20
	maxVersion     = 32
)

// WriteVersions notes in dir a short text for each file, which changes whenever the source changes the file.
func WriteVersions(dir string, byPath map[string]string) error {
	var data []byte
	for path, version := range byPath {
		data = fmt.Appendf(data, versionsFormat, path, version)
	}
	return replace(filepath.Join(dir, versionsName), data)
}

// ReadVersions visits what WriteVersions left in dir. It skips what it cannot read, which only costs a download.
func ReadVersions(dir string, visit func(path, version string)) {
	file := openRegular(filepath.Join(dir, versionsName))
	if file == nil {
		return
	}
	defer file.Close()
	for lines := bufio.NewScanner(io.LimitReader(file, maxVersions)); lines.Scan(); {
		var path, version string
		if _, err := fmt.Sscanf(lines.Text()+"\n", versionsFormat, &path, &version); err == nil && len(version) <= maxVersion {
			visit(path, version)
		}
	}
}
