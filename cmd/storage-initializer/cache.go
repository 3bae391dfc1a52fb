package main

import (
	"context"
	"os"
	"time"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/fault"
)

const reportInterval = time.Second

// downloadForCache downloads within a cache's revision and size limit, and leaves a report for the node's agent.
func downloadForCache(ctx context.Context, client *storage.Client, req storage.Request, config downloadjob.Config) (storage.Result, error) {
	report, show := downloadjob.Report{Job: config.Job}, req.OnProgress
	var written time.Time
	req.Durable, req.Revision, req.MaxBytes = true, config.Revision, config.MaxBytes
	req.Record = downloadjob.ScratchPrefix + "files" // The agent ignores this file, and keeps its own list.
	reuseEarlier(&req)
	req.OnProgress = func(p storage.Progress) {
		show(p)
		report.Bytes, report.TotalBytes = p.Bytes, max(p.TotalBytes, 0)
		// Report the revision only once a read has shown that the server really serves it, and it is the right one.
		if p.Bytes > 0 && config.Checksum == "" {
			report.Revision = p.Revision
		}
		if time.Since(written) >= reportInterval {
			written = time.Now()
			_ = report.Write(req.Dest) // The download will meet the same fault, and explain it.
		}
	}
	result, err := client.Download(ctx, req)
	if err == nil && config.Checksum != "" {
		err = compareWithAdopted(req.Dest, config.Checksum)
	}
	if err == nil {
		report.Revision = result.Revision
		return result, report.Write(req.Dest)
	}
	if ctx.Err() == nil { // Why a pod was stopped is for its Job to say.
		kind := fault.KindOf(err)
		if kind == fault.NotFound && config.Revision != "" { // The commit or the manifest is gone, and no retry brings it back.
			kind = fault.Changed
		}
		report.Reason, report.Message = string(kind), err.Error()
		_ = report.Write(req.Dest) // The termination log has it too.
	}
	return result, err
}

// compareWithAdopted fails the download before the agent publishes it, so that no pod starts on other weights.
func compareWithAdopted(dir, want string) error {
	got, err := downloadjob.ReadCopyChecksum(os.DirFS(dir))
	if err == nil && got != want {
		return fault.New(fault.Changed, "the source has other files than the copies from KServe; give spec.refresh a new value, and then release the services")
	}
	return err
}
