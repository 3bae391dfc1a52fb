package git

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"

	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

const lfsMediaType = "application/vnd.git-lfs+json"

// lfsServer is where a repository keeps its large files.
type lfsServer struct {
	*server
	endpoint *url.URL
	// unusable says why there is no endpoint, which matters only once a file needs it.
	unusable error
}

// lfsFile asks where its content is only when it is read, since the answer expires.
type lfsFile struct {
	pointer
	server *lfsServer

	mu       sync.Mutex
	location *remote.Location
}

func (s *lfsServer) object(p pointer) transfer.Object {
	f := &lfsFile{pointer: p, server: s}
	return transfer.Object{Size: p.Size, Version: p.OID, Sum: checksum.FromHex(checksum.SHA256, p.OID), Open: f.open}
}

func (f *lfsFile) open(ctx context.Context, r transfer.Range) (*transfer.Body, error) {
	if f.extension != "" {
		return nil, fault.New(fault.Invalid, "it needs the Git LFS extension %.60s, which cannot be run here; store it without one", f.extension)
	}
	location, err := f.locate(ctx, nil)
	if err != nil {
		return nil, err
	}
	resp, err := location.Get(ctx, r.Header()) //nolint:bodyclose // The engine closes it.
	if fault.KindOf(err) == fault.Denied {
		if location, err = f.locate(ctx, location); err != nil {
			return nil, err
		}
		resp, err = location.Get(ctx, r.Header()) //nolint:bodyclose // The engine closes it.
	}
	if err != nil {
		return nil, err
	}
	return transfer.HTTPBody(resp, r, f.Size)
}

// locate returns where to download the file. It asks the server again if the known location is the one
// that has expired.
func (f *lfsFile) locate(ctx context.Context, expired *remote.Location) (_ *remote.Location, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.location == nil || f.location == expired {
		f.location, err = f.server.batch(ctx, f.pointer)
	}
	return f.location, err
}

type batchRequest struct {
	Operation string    `json:"operation"`
	Objects   []pointer `json:"objects"`
}

type batchResponse struct {
	Objects []struct {
		Error   struct{ Message string }
		Actions struct {
			Download struct {
				Href   string
				Header map[string]string
			}
		}
	}
}

// batch asks the Git LFS Batch API where one object is.
func (s *lfsServer) batch(ctx context.Context, p pointer) (*remote.Location, error) {
	if s.unusable != nil {
		return nil, s.unusable
	}
	body, err := json.Marshal(batchRequest{"download", []pointer{p}})
	if err != nil {
		return nil, err
	}
	req := remote.NewRequest(ctx, http.MethodPost, remote.Join(s.endpoint, "objects/batch"),
		http.Header{"Accept": {lfsMediaType}, "Content-Type": {lfsMediaType}})
	resp, err := remote.Do(s.http, remote.WithBody(req, body), s.explain)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var answer batchResponse
	if err := remote.DecodeJSON(resp, &answer); err != nil {
		return nil, err
	}
	if len(answer.Objects) != 1 {
		return nil, fault.New(fault.Unknown, "the Git LFS server did not answer for this file")
	}
	download := answer.Objects[0].Actions.Download
	u, err := url.Parse(download.Href)
	if err != nil || u.Host == "" {
		return nil, fault.New(fault.NotFound, "the Git LFS server does not have it: %.200s", answer.Objects[0].Error.Message)
	}
	header := http.Header{}
	if u.User == nil && remote.SameServer(s.endpoint, u) {
		u.User = s.endpoint.User
	}
	for name, value := range download.Header {
		header.Set(name, value)
	}
	return &remote.Location{Client: s.http, URL: u, Header: header}, nil
}

func (s *lfsServer) explain(r *remote.Refusal) {
	r.Reason += " at the Git LFS server"
	switch {
	case r.Kind != fault.Denied:
	case remote.SameServer(s.url, s.endpoint):
		r.Reason += "; " + s.authTransport.advice()
	default:
		r.Reason += " that .lfsconfig names, which does not get the repository's credentials"
	}
}
