// Package downloadjob defines what a cache's download Job is told, and what it reports to the node's
// agent. The Config is passed in environment variables and the Report in a file, so that another image can
// ignore both.
package downloadjob

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
)

// The variables that hold a Job's Config.
const (
	JobVariable      = "BERTH_CACHE_JOB"
	RevisionVariable = "BERTH_CACHE_REVISION"
	MaxBytesVariable = "BERTH_CACHE_MAX_BYTES"
	ChecksumVariable = "BERTH_CACHE_CHECKSUM"
)

const (
	// ScratchPrefix starts the names, at the top of a download's folder, that are no part of the
	// model. The storage library refuses a source that has such a name.
	ScratchPrefix = ".berth-partial-"
	// User is the uid of Jobs and of the agent, which has to move and delete what they write.
	User = 1000

	reportName = ScratchPrefix + "report.json"
	maxReport  = 16 << 10
)

// Reasons that both a Job and the agent may give.
const (
	ReasonSourceChanged = "SourceChanged"
	ReasonTooLarge      = "ModelTooLarge"
)

// Config names a download's Job, and limits what it may fetch.
type Config struct {
	// Job is empty for a download that is not a cache's.
	Job      string
	Revision string
	MaxBytes int64
	// Checksum, if set, is the CopyChecksum of the copies from KServe, whose revision nobody recorded.
	Checksum string
}

// ReadConfig reads a Config from environment variables.
func ReadConfig(getenv func(string) string) (t Config, err error) {
	t = Config{Job: getenv(JobVariable), Revision: getenv(RevisionVariable), Checksum: getenv(ChecksumVariable)}
	if text := getenv(MaxBytesVariable); text != "" {
		if t.MaxBytes, err = strconv.ParseInt(text, 10, 64); err != nil {
			return t, fmt.Errorf("%s is %q; set it to a number of bytes", MaxBytesVariable, text)
		}
	}
	return t, nil
}

// A Report says how far a download is, or why it failed.
type Report struct {
	Job        string `json:"job"`
	Revision   string `json:"revision,omitempty"`
	Bytes      int64  `json:"bytes,omitempty"`
	TotalBytes int64  `json:"totalBytes,omitempty"`
	Reason     string `json:"reason,omitempty"`
	Message    string `json:"message,omitempty"`
}

// Write replaces the report in dir.
func (r Report) Write(dir string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return replace(filepath.Join(dir, reportName), data)
}

// Read returns the report that job left in dir, or an empty one.
func Read(dir, job string) (r Report) {
	file := openRegular(filepath.Join(dir, reportName))
	if file == nil {
		return Report{}
	}
	defer file.Close()
	if json.NewDecoder(io.LimitReader(file, maxReport)).Decode(&r) != nil || r.Job != job {
		return Report{}
	}
	return r
}

func replace(name string, data []byte) error {
	if err := os.WriteFile(name+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// openRegular returns nil for anything but a regular file. A tenant can write to a download's folder, so
// the name may be a link or a pipe.
func openRegular(name string) *os.File {
	file, err := os.OpenFile(name, os.O_RDONLY|noLinkOrWait, 0)
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil
	}
	return file
}
