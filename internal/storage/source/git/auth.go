package git

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/remote"
)

// authTransport sends the credentials to the repository's own server and to no other, wherever a redirect,
// .lfsconfig or the LFS server leads.
type authTransport struct {
	next       http.RoundTripper
	repository *url.URL
	// secure is used over HTTPS. plain is used over HTTP, and is set only if the URL itself has credentials.
	// Either may be nil.
	secure, plain *url.Userinfo
}

func newAuthTransport(next http.RoundTripper, u *url.URL, vars env.Vars) *authTransport {
	s := &authTransport{next: next, repository: u, plain: u.User}
	inURL, _ := u.User.Password()
	user, password := cmp.Or(u.User.Username(), vars.Get("GIT_USERNAME")), cmp.Or(vars.Get("GIT_PASSWORD"), inURL)
	if user != "" || password != "" {
		s.secure = url.UserPassword(user, password)
	}
	return s
}

func (s *authTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	user := s.plain
	if req.URL.Scheme == "https" {
		user = s.secure
	}
	if user != nil && remote.SameServer(s.repository, req.URL) && req.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		req = req.Clone(req.Context())
		req.SetBasicAuth(cmp.Or(user.Username(), "git"), password) // Forges take a token as the password of any user.
	}
	return s.next.RoundTrip(req)
}

// advice says what to do when access is denied.
func (s *authTransport) advice() string {
	if s.repository.Scheme == "http" {
		return "GIT_USERNAME and GIT_PASSWORD are never sent over http://, so use an https:// address"
	}
	return "check the repository's name, GIT_USERNAME and GIT_PASSWORD"
}
