package oci

import (
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/fault"
)

// A keyring has the entries of some Docker config files. oras-go's own store matches whole hosts
// only, and a pull secret may also name a path, or have a star in its host.
type keyring []key

type key struct {
	host, path string
	auth.Credential
}

type configEntry struct {
	Auth          string `json:"auth"`
	Username      string `json:"username"`
	Password      string `json:"password"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

// readKeyring reads a file, or each visible file of a folder. The name may be empty.
func readKeyring(name string) (keys keyring, _ error) {
	if name == "" {
		return nil, nil
	}
	files := []string{name}
	if entries, err := os.ReadDir(name); err == nil {
		files = nil
		for _, entry := range slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() || strings.HasPrefix(e.Name(), ".") }) {
			files = append(files, filepath.Join(name, entry.Name()))
		}
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, fault.New(fault.Invalid, "cannot read what %s names: %w", origin.PullSecretsVariable, err)
		}
		if !keys.add(data) { // The decoder's error would quote the file.
			return nil, fault.New(fault.Invalid, "the pull secret %s is not a Docker config; make it with kubectl create secret docker-registry", filepath.Base(file))
		}
	}
	return keys, nil
}

// add reads a .dockerconfigjson, or a .dockercfg, which lacks the outer object.
func (k *keyring) add(data []byte) (ok bool) {
	var config struct {
		Auths map[string]configEntry `json:"auths"`
	}
	if data = usertext.Decode(data); json.Unmarshal(data, &config) != nil {
		return false
	}
	if config.Auths == nil {
		_ = json.Unmarshal(data, &config.Auths) // A config may also have no entries at all.
	}
	for _, location := range slices.Sorted(maps.Keys(config.Auths)) {
		e := config.Auths[location]
		if pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(e.Auth, "=")); err != nil {
			return false
		} else if len(pair) > 0 {
			e.Username, e.Password, _ = strings.Cut(string(pair), ":")
		}
		host, path := splitLocation(location)
		*k = append(*k, key{host, path, auth.Credential{Username: e.Username, Password: e.Password, RefreshToken: e.IdentityToken, AccessToken: e.RegistryToken}})
	}
	return true
}

var apiVersion = regexp.MustCompile(`^v[12](/|$)`)

// splitLocation reads the key of an entry, such as https://index.docker.io/v1/ or example.com/team.
func splitLocation(location string) (host, path string) {
	if _, rest, found := strings.Cut(location, "://"); found {
		location = rest
	}
	host, path, _ = strings.Cut(location, "/")
	if host = strings.ToLower(host); host == "index.docker.io" || host == "registry-1.docker.io" {
		host = dockerHub
	}
	return host, strings.Trim(apiVersion.ReplaceAllString(path, ""), "/")
}

// find returns the credentials for a repository, those with the longest path first. Without any it returns the empty one.
func (k keyring) find(registry, repository string) (found []auth.Credential) {
	for _, key := range slices.SortedStableFunc(slices.Values(k), func(a, b key) int { return len(b.path) - len(a.path) }) {
		if matchesHost(key.host, registry) && (key.path == "" || strings.HasPrefix(repository+"/", key.path+"/")) && !slices.Contains(found, key.Credential) {
			found = append(found, key.Credential)
		}
	}
	if len(found) == 0 {
		return []auth.Credential{auth.EmptyCredential}
	}
	return found
}

// matchesHost lets a star stand for characters of one label, and never for a port.
func matchesHost(pattern, host string) bool {
	parts := strings.NewReplacer(".", "/", ":", "/:/").Replace
	matches, _ := path.Match(parts(pattern), parts(host)) // A broken pattern matches nothing.
	return matches || pattern == host
}
