package git

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
)

// Azure DevOps serves only clients that offer multi_ack. go-git leaves it out by default, though
// only a fetch into an existing clone would trip over it.
func init() { transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack} }

// server is where a repository lives.
type server struct {
	http          *http.Client
	url           *url.URL
	authTransport *authTransport
}

func newServer(cfg *source.Config, u *url.URL) *server {
	client := *cfg.NewClient()
	authTransport := newAuthTransport(client.Transport, u, cfg.Env)
	client.Transport = authTransport
	return &server{http: &client, authTransport: authTransport, url: &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}}
}

// fetchCommit stores the pinned commit, or else the one that HEAD names, without its history. It speaks
// the protocol itself, since go-git's Clone takes its HTTP client from a global.
func (s *server) fetchCommit(ctx context.Context, store storer.Storer, pinned string) (plumbing.Hash, error) {
	session, err := s.newSession()
	if err != nil {
		return plumbing.ZeroHash, err
	}
	defer session.Close()
	refs, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		return plumbing.ZeroHash, err
	}
	if refs.Head == nil {
		return plumbing.ZeroHash, transport.ErrEmptyRemoteRepository
	}
	req := packp.NewUploadPackRequestFromCapabilities(refs.Capabilities)
	wanted := *refs.Head
	if plumbing.IsHash(pinned) {
		wanted = plumbing.NewHash(pinned)
	}
	req.Wants = []plumbing.Hash{wanted}
	if refs.Capabilities.Supports(capability.Shallow) {
		req.Depth = packp.DepthCommits(1)
		if err := req.Capabilities.Set(capability.Shallow); err != nil {
			return plumbing.ZeroHash, err
		}
	}
	resp, err := session.UploadPack(ctx, req)
	// go-git has a type for a failed request, and none for a server's refusal of a commit.
	if _, failed := errors.AsType[*plumbing.UnexpectedError](err); err != nil && !failed && wanted != *refs.Head {
		return plumbing.ZeroHash, fault.New(fault.Changed, "the source has moved from revision %s to %s, and does not serve the earlier one", wanted, refs.Head)
	} else if err != nil {
		return plumbing.ZeroHash, err
	}
	defer resp.Close()
	return wanted, packfile.UpdateObjectStorage(store, demultiplex(req.Capabilities, resp))
}

func (s *server) newSession() (transport.UploadPackSession, error) {
	endpoint, err := transport.NewEndpoint(s.url.String())
	if err != nil {
		return nil, fault.New(fault.Invalid, "it is not the URL of a repository")
	}
	return githttp.NewClient(s.http).NewUploadPackSession(endpoint, nil)
}

func demultiplex(capabilities *capability.List, r io.Reader) io.Reader {
	switch {
	case capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, r)
	case capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, r)
	default:
		return r
	}
}

func (s *server) explain(err error) error {
	if wrapper, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = wrapper.Err
	}
	if refused, ok := errors.AsType[*githttp.Err](err); ok {
		return remote.Refused(refused.Response, nil)
	}
	_, onDisk := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil, onDisk:
		return err
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return fault.New(fault.Denied, "access denied; %s", s.authTransport.advice())
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fault.New(fault.NotFound, "no such repository")
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		return fault.New(fault.NotFound, "the repository has no default branch")
	default:
		return remote.NetworkError(err)
	}
}
