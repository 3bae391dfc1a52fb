package main

import (
	"os"
	"path/filepath"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/storage"
)

// reuseEarlier has a cache's download take unchanged files from the version that the agent has put into its
// folder, if any, and leave each file's version for the next refresh.
func reuseEarlier(req *storage.Request) {
	dir := filepath.Join(req.Dest, downloadjob.EarlierDir)
	if _, err := os.Stat(dir); err == nil {
		earlier := &storage.Earlier{Dir: dir, Versions: map[string]string{}}
		downloadjob.ReadVersions(dir, func(path, version string) { earlier.Versions[path] = version })
		req.Earlier = earlier
	}
	req.OnVersions = func(byPath map[string]string) {
		_ = downloadjob.WriteVersions(req.Dest, byPath) // Without them the next refresh compares checksums.
	}
}
