package main

import (
	"context"
	"time"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/fault"
)

const reportInterval = time.Second

// downloadForCache keeps to a cache's terms, and leaves a report for the node's agent.
func downloadForCache(ctx context.Context, client *storage.Client, req storage.Request, terms downloadjob.Terms) (storage.Result, error) {
	report, show := downloadjob.Report{Job: terms.Job}, req.OnProgress
	var written time.Time
	req.Durable, req.Revision, req.MaxBytes = true, terms.Revision, terms.MaxBytes
	req.Record = downloadjob.ScratchPrefix + "files" // The agent drops it, and keeps a list of its own.
	req.OnProgress = func(p storage.Progress) {
		show(p)
		report.Bytes, report.TotalBytes = p.Bytes, max(p.TotalBytes, 0)
		if p.Bytes > 0 { // Only a read shows that the server keeps to the revision that it has named.
			report.Revision = p.Revision
		}
		if time.Since(written) >= reportInterval {
			written = time.Now()
			_ = report.Write(req.Dest) // The download will meet the same fault, and explain it.
		}
	}
	result, err := client.Download(ctx, req)
	if err == nil {
		report.Revision = result.Revision
		return result, report.Write(req.Dest)
	}
	if ctx.Err() == nil { // Why a pod was stopped is for its Job to say.
		report.Reason, report.Message = string(fault.KindOf(err)), err.Error()
		_ = report.Write(req.Dest) // The termination log has it too.
	}
	return result, err
}
