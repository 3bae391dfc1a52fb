package settings

import (
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// An OCIMirror is an entry of storageInitializer.ociMirrors.
type OCIMirror struct {
	Registry        string `json:"registry"`
	URL             string `json:"url"`
	SendCredentials Switch `json:"sendCredentials"`
}

var registryHost = regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?$`)

func (s *StorageInitializer) checkRegistries(at *field.Path) (errs field.ErrorList) {
	const asHost = "must be a host with its port if it has one, such as registry.example.com:5000"
	for i, host := range s.OCIPlainHTTP {
		if !registryHost.MatchString(host) {
			errs = append(errs, field.Invalid(at.Child("ociPlainHttpRegistries").Index(i), host, asHost))
		}
	}
	for i, m := range s.OCIMirrors {
		at := at.Child("ociMirrors").Index(i)
		if m.Registry != "*" && !registryHost.MatchString(m.Registry) {
			errs = append(errs, field.Invalid(at.Child("registry"), m.Registry, asHost+`, or "*"`))
		}
		// The URL is not repeated, since it may hold a password.
		if u, err := url.Parse(strings.ReplaceAll(m.URL, "{node}", "node")); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || u.RawQuery != "" {
			errs = append(errs, field.Invalid(at.Child("url"), field.OmitValueType{}, "must be a URL such as http://{node}:30020, without a user or a query"))
		}
	}
	return errs
}
