package oci

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry"
	oras "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

// maxManifest is the size that registries accept.
const maxManifest = 4 << 20

// An endpoint is a repository on one server, with one credential. oras-go signs in and reads manifests.
// Blobs are read in ranges through the same client, so that the transfer engine can resume them.
type endpoint struct {
	server     *url.URL
	reference  registry.Reference
	credential auth.Credential
	// client uses the endpoint as its transport. That sends requests for the server through signIn, and others through plain.
	client *http.Client
	signIn *auth.Client
	plain  http.RoundTripper
	// blobs has a *remote.Location for each digest.
	blobs sync.Map

	// upstream is the name of the registry that a mirror stands for, and upstreamURL its address.
	upstream, upstreamURL string
	unreachable           atomic.Bool
}

func newEndpoint(cfg *source.Config, server *url.URL, repository string, credential auth.Credential) *endpoint {
	inner := cfg.NewClient()
	outer, follow := *inner, inner.CheckRedirect
	e := &endpoint{
		server: &url.URL{Scheme: server.Scheme, Host: server.Host}, reference: registry.Reference{Registry: server.Host, Repository: repository},
		credential: credential, client: &outer, plain: inner.Transport,
	}
	outer.Transport = e
	// The outer client follows a blob's redirect, so that the signed URL is remembered for the other ranges.
	inner.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if strings.HasPrefix(via[0].URL.Path, "/v2/"+repository+"/") {
			return http.ErrUseLastResponse
		}
		return follow(req, via)
	}
	e.signIn = &auth.Client{
		Client: inner, Cache: auth.NewCache(),
		Credential: func(context.Context, string) (auth.Credential, error) { return credential, nil },
	}
	return e
}

func (e *endpoint) mirroring(name string, upstream *url.URL) *endpoint {
	e.upstream, e.upstreamURL = name, upstream.String()
	return e
}

// RoundTrip signs in to the endpoint's own server, and to no other.
func (e *endpoint) RoundTrip(req *http.Request) (*http.Response, error) {
	if !remote.SameServer(e.server, req.URL) {
		return e.plain.RoundTrip(req)
	}
	req = req.Clone(auth.AppendRepositoryScope(req.Context(), e.reference, auth.ActionPull))
	req.Header.Set("User-Agent", remote.UserAgent())
	if e.upstream != "" && req.URL.RawQuery == "" {
		// containerd names the registry in the query, which Spegel reads. Dragonfly reads the header.
		req.URL.RawQuery = url.Values{"ns": {e.upstream}}.Encode()
		req.Header.Set("X-Dragonfly-Registry", e.upstreamURL)
	}
	resp, err := e.signIn.Do(req)
	if err != nil {
		return nil, e.explainSignIn(err)
	}
	return resp, nil
}

// Do is the client of oras-go's repository. It classifies a refusal as every other source does.
func (e *endpoint) Do(req *http.Request) (*http.Response, error) {
	return remote.Do(e.client, req, e.explain)
}

func (e *endpoint) manifest(ctx context.Context, reference string) (document, error) {
	repo := &oras.Repository{Client: e, Reference: e.reference, PlainHTTP: e.server.Scheme == "http", MaxMetadataBytes: maxManifest}
	described, body, err := repo.FetchReference(ctx, reference)
	if fault.KindOf(err) == fault.Unknown && remote.Status(err) == 0 && ctx.Err() == nil {
		return document{}, fault.New(fault.Invalid, "%s does not answer as a registry does (%w)", e.server.Host, err)
	} else if err != nil {
		return document{}, err
	}
	defer body.Close()
	if described.Size > maxManifest {
		return document{}, fault.New(fault.Unsafe, "its manifest has more than %d MiB; pack small files into one layer", maxManifest>>20)
	}
	data, err := content.ReadAll(body, described)
	if errors.Is(err, content.ErrMismatchedDigest) {
		return document{}, fault.New(fault.Mismatch, "checksum mismatch: the manifest from %s does not have the digest %s", e.server.Host, described.Digest)
	} else if err != nil {
		return document{}, remote.NetworkError(err)
	}
	return parseDocument(data, described.Digest.String())
}

func (e *endpoint) openBlob(ctx context.Context, layer ocispec.Descriptor, want transfer.Range) (*transfer.Body, error) {
	location, _ := e.blobs.LoadOrStore(layer.Digest, &remote.Location{
		Client: e.client, URL: remote.Join(e.server, "v2/"+e.reference.Repository+"/blobs/"+layer.Digest.String()), Explain: e.explain,
	})
	resp, err := location.(*remote.Location).Get(ctx, want.Header()) //nolint:bodyclose // The engine closes it.
	if err != nil {
		return nil, err
	}
	return transfer.HTTPBody(resp, want, layer.Size)
}

func (e *endpoint) advice() string {
	if e.credential == auth.EmptyCredential {
		return "add a Secret for " + e.server.Host + " to the imagePullSecrets of the pod or its ServiceAccount"
	}
	return "check the pull secret for " + e.server.Host
}

func (e *endpoint) explain(r *remote.Refusal) {
	var body struct{ Errors []errcode.Error }
	if json.Unmarshal(r.Body, &body) == nil && len(body.Errors) > 0 {
		r.Detail = fault.Redact(body.Errors[0].Message, e.credential.Password, e.credential.RefreshToken, e.credential.AccessToken)
	}
	switch r.Kind {
	case fault.Denied:
		r.Reason = "access denied; check the repository's name, and " + e.advice()
	case fault.NotFound:
		r.Reason = "no such repository, tag or digest"
	}
}

// explainSignIn leaves out what a token server has answered, which may repeat the credential.
func (e *endpoint) explainSignIn(err error) error {
	if refused, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return remote.Refused(&http.Response{StatusCode: refused.StatusCode, Body: http.NoBody}, e.explain)
	}
	_, onNetwork := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return remote.Refused(&http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, e.explain)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fault.New(fault.Invalid, "%s does not speak HTTPS; list it in the setting storageInitializer.ociPlainHttpRegistries, or in %s", e.server.Host, origin.PlainHTTPVariable)
	case onNetwork, errors.Is(err, context.Canceled):
		return remote.NetworkError(err)
	}
	return fault.New(fault.Denied, "cannot sign in to %s: %w", e.server.Host, err)
}
