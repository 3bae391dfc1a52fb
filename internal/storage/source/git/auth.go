package git

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/remote"
)

// signIn is a transport that gives the credentials to the repository's own server and to no other,
// wherever a redirect, .lfsconfig or the LFS server leads.
type signIn struct {
	next       http.RoundTripper
	repository *url.URL
	// secure is for HTTPS. plain is for HTTP, and has only what the URL itself spells out. Either may be nil.
	secure, plain *url.Userinfo
}

func newSignIn(next http.RoundTripper, u *url.URL, vars env.Vars) *signIn {
	s := &signIn{next: next, repository: u, plain: u.User}
	inURL, _ := u.User.Password()
	user, password := cmp.Or(u.User.Username(), vars.Get("GIT_USERNAME")), cmp.Or(vars.Get("GIT_PASSWORD"), inURL)
	if user != "" || password != "" {
		s.secure = url.UserPassword(user, password)
	}
	return s
}

func (s *signIn) RoundTrip(req *http.Request) (*http.Response, error) {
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

// cure says what to do when access is denied.
func (s *signIn) cure() string {
	if s.repository.Scheme == "http" {
		return "GIT_USERNAME and GIT_PASSWORD are never sent over http://, so use an https:// address"
	}
	return "check the repository's name, GIT_USERNAME and GIT_PASSWORD"
}
