package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"regexp"
	"time"
)

const (
	mib = 1 << 20
	// defaultLimit is the memory limit of both containers, and smallLimit one that a frugal owner might set.
	defaultLimit, smallLimit = 1024 * mib, 256 * mib
)

// A program is the router or the sidecar, with its arguments.
type program struct {
	name, path string
	args       []string
}

// A trial puts one load on a new process.
type trial struct {
	program
	load
	limit int64
}

// measureMemory fails if a process passes its container's limit, or gives any answer but the right one or 503.
func (b *bench) measureMemory(ctx context.Context) (err error) {
	model, sink := httptest.NewServer(http.HandlerFunc(echo)), httptest.NewServer(http.HandlerFunc(discardSink))
	defer model.Close()
	defer sink.Close()
	chosen, err := regexp.Compile(b.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	fmt.Printf("%-26s %-34s %9s %9s %5s %5s %6s\n", "", "load", "limit", "peak", "200", "503", "time")
	for _, t := range b.trials(model.URL, sink.URL) {
		if chosen.MatchString(t.name) && ctx.Err() == nil {
			if failure := b.try(ctx, t, sink.URL); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s, %s: %w", t.name, t.load, failure))
			}
		}
	}
	return cmp.Or(ctx.Err(), err)
}

func (b *bench) trials(model, sink string) (trials []trial) {
	graph := func(kind string) program {
		spec := fmt.Sprintf(`{"nodes":{"root":{"routerType":%q,"steps":[{"serviceUrl":%q},{"serviceUrl":%[2]q,"data":"$response"}]}}}`, kind, model)
		return program{"router, " + kind, b.router, []string{"--graph-json", spec}}
	}
	address, _ := url.Parse(model) // httptest made it.
	sidecar := func(name string, args ...string) program {
		return program{name, b.sidecar, append(args, "--component-port", address.Port(), "--max-latency=50")}
	}
	sequence, batcher, logger := graph("Sequence"), sidecar("batcher", "--enable-batcher"), sidecar("logger", "--log-url", sink)
	parquet := sidecar("logger, Parquet in S3", "--log-url=s3://logs", "--log-store-format=parquet", "--log-batch-size=100")
	both := sidecar("batcher and logger", "--enable-batcher", "--log-url", sink)

	// The usual load is taken to be 32 callers with 1 MiB each, as for an image in JSON.
	tenfold := load{callers: 320, size: 10 * mib, row: 10 * mib}
	chunked := tenfold
	chunked.chunked = true
	for _, p := range []program{sequence, graph("Ensemble"), batcher, logger, parquet, both} {
		trials = append(trials, trial{p, tenfold, defaultLimit})
	}
	return append(trials,
		trial{sequence, chunked, defaultLimit}, trial{both, chunked, defaultLimit},
		trial{sequence, tenfold, smallLimit}, trial{both, tenfold, smallLimit},
		trial{batcher, load{callers: 1, size: 30 * mib, row: 2}, defaultLimit},
		trial{sequence, load{callers: 16, size: 60 * mib, row: mib}, defaultLimit},
		trial{logger, load{callers: 32, size: 30 * mib, row: mib}, defaultLimit},
		trial{parquet, load{callers: 32, size: 30 * mib, row: mib}, defaultLimit},
	)
}

func (b *bench) try(ctx context.Context, t trial, store string) error {
	s, err := start(ctx, func(port string) *exec.Cmd {
		cmd := exec.Command(t.path, append([]string{"--host=127.0.0.1", "--port", port, "--metrics-port=0"}, t.args...)...)
		cmd.Env = []string{
			// The programs give their heap this share of a container's limit.
			fmt.Sprint("GOMEMLIMIT=", t.limit*4/5),
			"SERVING_READINESS_PROBE=", "AWS_ENDPOINT_URL=" + store, "awsAnonymousCredential=true",
		}
		cmd.Stderr = io.Discard // It tells of each event that a full queue drops.
		return cmd
	})
	if err != nil {
		return err
	}
	defer s.stop()
	begin := time.Now()
	served, refused, err := t.run(ctx, "http://127.0.0.1:"+s.port+"/v1/models/m:predict")
	peak := s.peakMemory()
	fmt.Printf("%-26s %-34s %5d MiB %5d MiB %5d %5d %6s\n", t.name, t.load, t.limit/mib, peak/mib, served, refused, time.Since(begin).Round(time.Second))
	switch {
	case peak == 0 || peak > t.limit:
		return errors.New("the process has ended, or has passed its limit")
	case served == 0:
		return cmp.Or(err, errors.New("no request was served"))
	}
	return err
}
