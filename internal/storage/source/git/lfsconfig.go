package git

import (
	"bytes"
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
)

const maxLFSConfig = 1 << 20

// lfsEndpoint returns the address of the Git LFS server of a commit in the repository at u.
func lfsEndpoint(commit *object.Commit, u *url.URL) (*url.URL, error) {
	file, err := commit.File(".lfsconfig")
	if errors.Is(err, object.ErrFileNotFound) {
		return parseLFSConfig("", u)
	} else if err != nil {
		return nil, err
	}
	if file.Size > maxLFSConfig {
		return nil, fault.New(fault.Unsafe, ".lfsconfig is larger than %d MiB", maxLFSConfig>>20)
	}
	text, err := file.Contents()
	if err != nil {
		return nil, err
	}
	return parseLFSConfig(text, u)
}

func parseLFSConfig(text string, repository *url.URL) (*url.URL, error) {
	settings := config.New()
	if config.NewDecoder(bytes.NewReader(usertext.Decode([]byte(text)))).Decode(settings) != nil {
		// The decoder's own error may quote a password.
		return nil, fault.New(fault.Invalid, ".lfsconfig is not a git configuration file")
	}
	named := cmp.Or(settings.Section("lfs").Option("url"), settings.Section("remote").Subsection("origin").Option("lfsurl"))
	if named != "" {
		return remote.ParseEndpoint("lfs.url in .lfsconfig", named, "https")
	}
	endpoint := *repository
	endpoint.Path = strings.TrimSuffix(endpoint.Path, ".git") + ".git/info/lfs"
	return &endpoint, nil
}
