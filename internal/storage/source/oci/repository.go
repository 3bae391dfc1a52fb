package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage/checksum"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
)

// A repository is reached through its mirrors first, and then at its registry.
type repository struct {
	cfg     *source.Config
	mirrors []*endpoint
	// accounts has the registry once for each credential that may open it. The first that does is kept in account.
	accounts []*endpoint
	account  atomic.Pointer[endpoint]
}

func openRepository(cfg *source.Config, at Address) (*repository, error) {
	keys, err := readKeyring(cfg.Env.Get(origin.PullSecretsVariable))
	if err != nil {
		return nil, err
	}
	registry, err := registryURL(cfg.Env, at.registry)
	if err != nil {
		return nil, err
	}
	r, credentials := &repository{cfg: cfg}, keys.find(at.registry, at.repository)
	for _, credential := range credentials {
		r.accounts = append(r.accounts, newEndpoint(cfg, registry, at.repository, credential))
	}
	mirrors, err := mirrorsOf(cfg.Env, at.registry)
	for _, m := range mirrors {
		name, credential := strings.TrimPrefix(m.url.Path+"/"+at.repository, "/"), credentials[0]
		if !m.SendCredentials {
			credential = keys.find(m.url.Host, name)[0]
		}
		r.mirrors = append(r.mirrors, newEndpoint(cfg, m.url, name, credential).mirroring(at.registry, registry))
	}
	return r, err
}

// atRegistry tries each credential in turn, as the kubelet does. A registry may answer a wrong one with 404.
func (r *repository) atRegistry(request func(*endpoint) error) (first error) {
	if known := r.account.Load(); known != nil {
		return request(known)
	}
	for _, account := range r.accounts {
		err := request(account)
		if err == nil {
			r.account.Store(account)
		}
		if kind := fault.KindOf(err); kind != fault.Denied && kind != fault.NotFound {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// atMirrors reports whether one of the mirrors has answered. It stops asking one that cannot be reached.
func (r *repository) atMirrors(ctx context.Context, request func(*endpoint) error) bool {
	for _, mirror := range r.mirrors {
		if mirror.unreachable.Load() {
			continue
		}
		err := request(mirror)
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		if remote.Status(err) == 0 && !mirror.unreachable.Swap(true) {
			r.cfg.Notice(fmt.Sprintf("going on without the mirror %s: %v", mirror.server.Host, err))
		}
	}
	return false
}

// manifest fetches a tag or a digest. A mirror may know a tag as it was long ago, so it is asked for
// one only when the registry does not answer.
func (r *repository) manifest(ctx context.Context, reference string) (doc document, _ error) {
	fetch := func(e *endpoint) (err error) {
		doc, err = e.manifest(ctx, reference)
		return err
	}
	isDigest := strings.Contains(reference, ":")
	if isDigest && r.atMirrors(ctx, fetch) {
		return doc, nil
	}
	err := r.cfg.Retry.Do(ctx, func() error { return r.atRegistry(fetch) })
	if !isDigest && fault.KindOf(err) == fault.Unavailable && r.atMirrors(ctx, fetch) {
		r.cfg.Notice(fmt.Sprintf("%v; a mirror has resolved the tag", err))
		return doc, nil
	}
	return doc, err
}

// blob returns a layer as an object. Once no mirror has served it well, its ranges come from the registry,
// unless that fails too.
func (r *repository) blob(layer ocispec.Descriptor) transfer.Object {
	var missed, damaged atomic.Bool
	return transfer.Object{
		Size: layer.Size, Version: layer.Digest.String(), Sum: checksum.FromHex(checksum.SHA256, layer.Digest.Encoded()),
		Distrust: func() { damaged.Store(true) },
		Open: func(ctx context.Context, want transfer.Range) (body *transfer.Body, err error) {
			open := func(e *endpoint) (err error) {
				body, err = e.openBlob(ctx, layer, want)
				return err
			}
			if !missed.Load() && !damaged.Load() && r.atMirrors(ctx, open) {
				body.ReadCloser = watchedBody{body.ReadCloser, &missed}
				return body, nil
			}
			err = r.atRegistry(open)
			if missed.Store(err == nil); err != nil {
				for _, mirror := range r.mirrors {
					mirror.unreachable.Store(false)
				}
			}
			return body, err
		},
	}
}

// A watchedBody sets failed when a read fails.
type watchedBody struct {
	io.ReadCloser
	failed *atomic.Bool
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.failed.Store(true)
	}
	return n, err
}
