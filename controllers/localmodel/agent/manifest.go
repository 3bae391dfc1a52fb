package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
)

const (
	// manifestVersion changes only if an agent of an earlier version must not trust the manifest.
	manifestVersion = 1
	// maxFiles bounds the agent's memory.
	maxFiles = 200_000
)

// A manifest records what a copy held when it was published. The download has checked the content
// against the source. The agent's own checksums are added in the background, so that no pod waits for them.
type manifest struct {
	Version  int    `json:"version"`
	Revision string `json:"revision,omitempty"`
	// Job made the copy. It is empty for one that was adopted from KServe.
	Job   string `json:"job,omitempty"`
	Files []file `json:"files"`
	// Reused is how many bytes are hard links to the files of another version.
	Reused int64 `json:"reused,omitempty"`
	// Checked is when all files were last read, in seconds.
	Checked int64 `json:"checked,omitempty"`
}

type file struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Modified is in seconds, which every file system and backup keeps.
	Modified int64  `json:"modified"`
	SHA256   string `json:"sha256,omitempty"`
	// Version stands for the file's version in the source, if the Job has told it.
	Version string `json:"version,omitempty"`
	// Changed is the file's changeTime when it was last read.
	Changed int64 `json:"changed,omitempty"`
}

func (m *manifest) checksum() string {
	sums := map[string]string{}
	for _, f := range m.Files {
		sums[f.Path] = f.SHA256
	}
	return downloadjob.CopyChecksum(sums)
}

// scanFolder lists a folder's files, without the download's own scratch files. It follows no link.
func scanFolder(dir string) (*manifest, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	m := &manifest{Version: manifestVersion}
	return m, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		scratch := strings.HasPrefix(name, downloadjob.ScratchPrefix)
		switch {
		case err == nil && scratch && entry.IsDir():
			return fs.SkipDir
		case err != nil || scratch || entry.IsDir():
			return err
		case len(m.Files) == maxFiles:
			return fmt.Errorf("it has more than %d files, the most that a cache takes", maxFiles)
		}
		info, err := entry.Info()
		if err == nil {
			m.Files = append(m.Files, file{Path: name, Size: info.Size(), Modified: info.ModTime().Unix()})
		}
		return err
	})
}

func (m *manifest) bytes() (sum int64) {
	for _, f := range m.Files {
		sum += f.Size
	}
	return sum
}

// damage says how dir differs from the manifest, or returns "". Touched is true if a file's change time
// differs, so that only its checksum can tell whether it is intact. After an error, neither is known.
func (m *manifest) damage(dir string) (_ string, touched bool, _ error) {
	for _, f := range m.Files {
		switch info, err := os.Lstat(filepath.Join(dir, f.Path)); {
		case isAbsent(err):
			return f.Path + " was removed", false, nil
		case err != nil:
			return "", false, err
		case info.Size() != f.Size:
			return fmt.Sprintf("%s has %d of its %d bytes", f.Path, info.Size(), f.Size), false, nil
		case info.ModTime().Unix() != f.Modified:
			return f.Path + " was modified", false, nil
		case changeTime(info) != f.Changed:
			touched = true
		}
	}
	return "", touched, nil
}

// readManifest returns nil if there is none that this version can trust.
func readManifest(name string) (*manifest, error) {
	data, err := os.ReadFile(name)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var m manifest
	outside := func(f file) bool { return !filepath.IsLocal(f.Path) }
	if valid := json.Unmarshal(data, &m) == nil && m.Version == manifestVersion && len(m.Files) > 0 && !slices.ContainsFunc(m.Files, outside); !valid {
		return nil, nil
	}
	return &m, nil
}

func (m *manifest) write(name string) error {
	out, err := os.OpenFile(name+".new", os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(out).Encode(m), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), name)
}
