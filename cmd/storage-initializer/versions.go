package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/progress"
)

// maxSafeSources is how many versions fit into a termination message, even in a pod with many containers.
const maxSafeSources = 8

// podVersions holds a pod's downloads to the versions that its revision serves, and reports which they were.
type podVersions struct {
	client      *storage.Client
	held, found origin.Versions
	// reports is false if there is no termination log, so that nobody would read a version.
	reports bool
}

func (p *podVersions) download(ctx context.Context, req storage.Request) (storage.Result, error) {
	req.Revision = p.held.Of(origin.SourceID(req.Source))
	req.ByContent = p.reports || req.Revision != ""
	result, err := p.client.Download(ctx, req)
	if kind := fault.KindOf(err); req.Revision != "" && (kind == fault.Changed || kind == fault.NotFound) {
		return result, origin.Gone(req.Revision, err)
	} else if req.Revision != "" && kind == fault.Unsigned {
		return result, origin.Unsigned(req.Revision, err)
	}
	p.add(req.Source, result.Revision, result.Signer)
	return result, err
}

func (p *podVersions) checkMounted(ctx context.Context, args []string, display *progress.Display) error {
	for pair := range slices.Chunk(args, 2) {
		signer, err := p.client.CheckMounted(ctx, pair[0], pair[1])
		if err != nil {
			return err
		}
		display.Print(fmt.Sprintf("%s is signed by %s", storage.Redact(pair[0]), signer))
		p.add(pair[0], "", signer)
	}
	return nil
}

func (p *podVersions) add(uri, version, signer string) {
	if version != "" || signer != "" {
		p.found = append(p.found, origin.Source{ID: origin.SourceID(uri), Version: version, URI: origin.Shorten(storage.Redact(uri)), Signer: signer})
	}
}

// report leaves the versions for the manager. A long list may be cut, so it starts with one version for all
// sources together, which keeps a later pod from serving another version of those that were cut off.
func (p *podVersions) report(terminationLog string) error {
	if len(p.found) > maxSafeSources {
		var ids, versions string
		for _, s := range p.found {
			ids, versions = ids+s.ID, versions+s.Version+"\n"
		}
		all := origin.Source{ID: origin.SourceID(ids), Version: digest.Bytes([]byte(versions)), URI: fmt.Sprintf("all %d sources together", len(p.found))}
		if held := p.held.Of(all.ID); held != "" && held != all.Version {
			return origin.Gone(held, errors.New("one of the sources has changed"))
		}
		p.found = slices.Insert(p.found, 0, all)
	}
	writeIfPresent(terminationLog, p.found.String())
	return nil
}
