package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/berth-serving/berth/internal/storage/archive"
	"github.com/berth-serving/berth/internal/storage/fault"
	"github.com/berth-serving/berth/internal/storage/remote"
	"github.com/berth-serving/berth/internal/storage/source"
	"github.com/berth-serving/berth/internal/storage/transfer"
	"github.com/berth-serving/berth/internal/storage/tree"
)

const (
	// maxListings is how often a download starts over for a source that changed.
	maxListings      = 3
	progressInterval = 200 * time.Millisecond
	// A smaller archive may expand as much as one of this size, because a file of zeros compresses very well.
	minArchiveSize = 10 << 20
)

// download is one request in progress.
type download struct {
	Request
	client   *Client
	address  address
	settings settings
	stage    *tree.Stage
	counters *transfer.Counters
	// decrypted counts the published files that were encrypted.
	decrypted int
	// digests has the SHA-256 of the files that the transfer has verified by it.
	digests map[string][]byte
	signer  string
	// content takes the place of Revision for a file that is identified by its content.
	content string
}

func (c *Client) download(ctx context.Context, req Request) (Result, error) {
	if req.Dest == "" {
		return Result{}, fault.New(fault.Invalid, "the destination is empty")
	}
	address, err := parseURI(req.Source)
	if err != nil {
		return Result{}, err
	}
	d := &download{Request: req, client: c, address: address, counters: &transfer.Counters{}}
	if d.settings, err = c.settings.forStore(address.store, c.env); err != nil {
		return Result{}, err
	}
	switch {
	case address.store == storeLocal && c.RequiresSignature():
		return Result{}, fault.New(fault.Unsigned, "a signature is required, and a local source could change after the check; name a remote one")
	case address.store == storeLocal:
		return d.local(ctx)
	}
	if d.ByContent = d.ByContent && address.store == storeWeb; d.ByContent {
		d.content, d.Revision = d.Revision, ""
	}
	return d.staged(ctx, d.fetch)
}

// staged runs work in a staging folder. Afterwards the folder is kept only if a later run can resume from it.
func (d *download) staged(ctx context.Context, work func(context.Context) (Result, error)) (result Result, err error) {
	if err := d.openStage(ctx); err != nil {
		return Result{}, err
	}
	resumed := d.resumable()
	if err = d.clearStage(); err == nil {
		result, err = work(ctx)
	}
	result.Decrypted, result.Signer = d.decrypted, d.signer
	if err != nil && (resumed || d.counters.Bytes.Load() > 0) && d.resumable() {
		return Result{}, cmp.Or(err, d.stage.Close())
	}
	return result, cmp.Or(err, d.stage.Remove())
}

func (d *download) resumable() bool {
	entries, _ := os.ReadDir(d.stage.Path("files")) // A new stage has no such folder.
	return len(entries) > 0
}

func (d *download) fetch(ctx context.Context) (Result, error) {
	for changes := 0; ; changes++ {
		result, err := d.fetchVersion(ctx, changes)
		if _, final := errors.AsType[contentMoved](err); final || fault.KindOf(err) != fault.Changed || d.Revision != "" || changes+1 == maxListings {
			return result, err
		}
		d.notice("%v; listing the source again", err)
	}
}

// fetchVersion downloads the source as it is now.
func (d *download) fetchVersion(ctx context.Context, changes int) (Result, error) {
	cfg, err := d.sourceConfig(changes)
	if err != nil {
		return Result{}, err
	}
	defer cfg.Close()
	listing, err := d.address.list(ctx, cfg)
	if err != nil {
		return Result{}, err
	}
	plan, err := newPlan(listing, d.client.filter)
	if err != nil {
		return Result{}, err
	}
	if err := cmp.Or(plan.pin(d.Revision), d.checkSize(plan.bytes), d.expectSignature(plan)); err != nil {
		return Result{}, err
	}
	version := tree.Version{Dir: d.stage.Path("files"), Versions: plan.versions()}
	if err := d.transfer(ctx, plan, &version, cfg); err != nil {
		return Result{}, d.explainByChange(plan, err)
	}
	if err := d.confirm(plan); err != nil {
		return Result{}, err
	}
	return d.finish(ctx, plan, version)
}

// finish publishes what the transfer has brought.
func (d *download) finish(ctx context.Context, plan plan, version tree.Version) (Result, error) {
	result := Result{
		Revision: plan.revision, Files: len(plan.objects), Bytes: d.counters.Bytes.Load(),
		Fetched: len(plan.objects), Verified: int(d.counters.Verified.Load()),
	}
	first := filepath.Join(version.Dir, plan.objects[0].Path)
	if d.ByContent {
		if err := d.identifyByContent(ctx, first, &result); err != nil {
			return Result{}, err
		}
	}
	d.noteDigests(plan)
	if plan.format != "" {
		return d.unpack(ctx, plan.format, first, archive.Consume, result)
	}
	if len(plan.layers) > 0 {
		return d.publishLayers(ctx, plan, version, result)
	}
	if err := createLinks(version.Dir, plan.links); err != nil {
		return Result{}, err
	}
	return result, d.publish(ctx, version)
}

// confirm lists a folder again and compares. The store has no version for a whole folder, so the first
// listing may have been made in the middle of an upload.
func (d *download) confirm(fetched plan) error {
	if fetched.again == nil || d.Revision != "" {
		return nil
	}
	listing, err := fetched.again()
	if err != nil {
		return err
	}
	if now, err := newPlan(listing, d.client.filter); err != nil || now.revision != fetched.revision {
		return fault.New(fault.Changed, "the folder changed during the download")
	}
	return nil
}

// explainByChange serves a store whose reads name no version. There a new version first shows as a file
// that is wrong or missing.
func (d *download) explainByChange(fetched plan, err error) error {
	if kind := fault.KindOf(err); kind == fault.Mismatch || kind == fault.NotFound {
		if changed := d.confirm(fetched); fault.KindOf(changed) == fault.Changed {
			return changed
		}
	}
	return err
}

func (d *download) checkSize(bytes int64) error {
	if d.MaxBytes > 0 && bytes > d.MaxBytes {
		return fault.New(fault.TooLarge, "it has at least %s, and the limit is %s", tree.Size(bytes), tree.Size(d.MaxBytes))
	}
	return nil
}

func (d *download) sourceConfig(changes int) (*source.Config, error) {
	trust, err := remote.NewTLSConfig(d.client.env)
	if err != nil && d.address.store == storeS3 { // The AWS tools refuse a bad bundle too.
		return nil, err
	} else if err != nil {
		d.notice("warning: %v; going on without it", err)
	}
	s := d.settings
	cfg := &source.Config{
		Env:      d.client.env,
		HTTP:     remote.Options{TLS: trust, ConnectTimeout: s.connectTimeout, ReadTimeout: s.readTimeout},
		Revision: d.Revision,
		Changes:  changes,
		Notice:   func(text string) { d.notice("%s", text) },
		Scratch:  d.stage.Path("scratch"),
		Retry: remote.Retry{Attempts: s.attempts, Backoff: s.backoff, Notify: func(err error, wait time.Duration) {
			d.notice("%s", retryNotice(err, wait))
		}},
	}
	return cfg, os.RemoveAll(cfg.Scratch) // An earlier listing may have used it.
}

func retryNotice(err error, wait time.Duration) string {
	return fmt.Sprintf("%v; trying again in %s", err, wait.Round(100*time.Millisecond))
}

// newJob returns a job that fills version, and notes there the files that the destination has already.
func (d *download) newJob(plan plan, version *tree.Version) (job transfer.Job, err error) {
	job = transfer.Job{Objects: plan.objects, Dir: version.Dir, Journal: d.stage.Path("journal"), Counters: d.counters}
	if plan.format != "" {
		return job, nil
	}
	job.Installed, job.Keep = d.Dest, func(path string) { version.Kept = append(version.Kept, path) }
	if job.Recorded, err = d.destination().Installed(); d.Key != nil {
		d.keepDecrypted(plan, &job, version)
	} else if d.Earlier != nil {
		d.Earlier.offer(plan, &job)
	}
	return job, err
}

func (d *download) transfer(ctx context.Context, plan plan, version *tree.Version, cfg *source.Config) error {
	d.counters = &transfer.Counters{}
	engine := transfer.Engine{
		Connections: d.client.connections, Files: min(d.settings.files, cmp.Or(plan.maxFiles, maxConnections)),
		Parts: d.settings.parts, PartSize: d.settings.partSize, Retry: cfg.Retry, SkipChecksums: !d.settings.verify, Notice: cfg.Notice,
	}
	job, err := d.newJob(plan, version)
	if err != nil {
		return err
	}
	d.report(plan)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error)
	go func() { done <- engine.Run(ctx, job) }()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.report(plan)
			if d.checkSize(d.counters.Bytes.Load()) != nil { // The source gave no size.
				cancel()
			}
		case err := <-done:
			if err == nil {
				d.report(plan)
				err = d.takeEarlier(plan, version)
			}
			return cmp.Or(d.checkSize(d.counters.Bytes.Load()), err)
		}
	}
}

// unpack publishes the contents of the archive at name.
func (d *download) unpack(ctx context.Context, format archive.Format, name string, mode archive.Mode, result Result) (Result, error) {
	info, err := os.Stat(name)
	if err != nil {
		return Result{}, err
	}
	dir := d.stage.Path("unpacked")
	if err := os.Mkdir(dir, tree.DirMode); err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(dir)
	d.notice("unpacking %s", filepath.Base(name))
	limits := archive.Limits{Bytes: d.expansionLimit(info.Size()), Members: tree.MaxFiles}
	contents, err := archive.Unpack(ctx, format, name, dir, mode, limits)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", filepath.Base(name), err)
	}
	result.Files, result.Bytes = contents.Files, contents.Bytes
	return result, d.publish(ctx, tree.Version{Dir: dir})
}

func (d *download) expansionLimit(size int64) int64 {
	return max(size, minArchiveSize) * int64(d.settings.expansion)
}

func createLinks(dir string, links tree.Links) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return links.Create(root)
}

func (d *download) report(plan plan) {
	if d.OnProgress != nil {
		d.OnProgress(Progress{
			Revision: plan.revision,
			Files:    int(d.counters.Files.Load()), TotalFiles: len(plan.objects),
			Bytes: d.counters.Bytes.Load(), TotalBytes: plan.bytes, Reused: d.counters.Reused.Load(),
		})
	}
}

func (d *download) notice(format string, args ...any) {
	if d.OnNotice != nil {
		d.OnNotice(fault.Redact(fmt.Sprintf(format, args...), d.client.secrets...))
	}
}
