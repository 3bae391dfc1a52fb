// The storage-initializer downloads models, usually as a pod's init container.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/storage"
	"github.com/berth-serving/berth/internal/storage/env"
	"github.com/berth-serving/berth/internal/storage/progress"
	"github.com/berth-serving/berth/internal/storage/tree"
	"github.com/berth-serving/berth/internal/version"
)

func main() {
	// The model server may run as another user.
	syscall.Umask(0o022)
	// A listing of many files is most of the heap, and the default would double it.
	debug.SetGCPercent(50)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stderr *os.File) int {
	var terminationLog string
	cmd := &cobra.Command{
		Use:   "storage-initializer SOURCE DEST [SOURCE DEST ...]",
		Short: "Download each SOURCE into the folder DEST",
		Long: `Download each SOURCE into the folder DEST, verified and resumable.

A source is s3://BUCKET/PATH, gs://BUCKET/PATH, hf://OWNER/NAME[/PATH][:REVISION],
modelscope://OWNER/NAME[:REVISION], hdfs://PATH, file://PATH, or the URL of a
file, a git repository, or a path in Azure Blob Storage or Azure Files.
Credentials, settings and the ID of an encrypted model's key come from the
environment; see docs/storage.md.`,
		Version:       version.Version,
		Args:          pairs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, args []string) error {
			width, _, _ := term.GetSize(int(stderr.Fd())) // 0 unless it is a terminal
			return download(cmd.Context(), args, progress.NewDisplay(stderr, width))
		},
	}
	cmd.Flags().StringVar(&terminationLog, "termination-log", "/dev/termination-log",
		"file that gets the reason for a failure, if it exists")
	cmd.SetArgs(args)
	if err := cmd.ExecuteContext(ctx); err != nil {
		report(err, stderr, terminationLog)
		return 1
	}
	return 0
}

func pairs(_ *cobra.Command, args []string) error {
	if len(args) == 0 || len(args)%2 != 0 {
		return errors.New("the arguments must be pairs of a source and a destination; see --help")
	}
	return nil
}

func download(ctx context.Context, args []string, display *progress.Display) error {
	client, err := storage.NewClient(env.FromProcess())
	if err != nil {
		return fmt.Errorf("cannot use the storage settings: %w", err)
	}
	config, err := downloadjob.ReadConfig(os.Getenv)
	if err != nil {
		return err
	}
	fetch := client.Download
	if config.Job != "" {
		fetch = func(ctx context.Context, req storage.Request) (storage.Result, error) {
			return downloadForCache(ctx, client, req, config)
		}
	}
	requests, err := prepare(ctx, client, args, display)
	if err != nil {
		return err
	}
	for _, req := range requests {
		task := display.Start(req.Source, req.Dest)
		req.OnProgress, req.OnNotice = task.Update, task.Notice
		result, err := fetch(ctx, req)
		if err != nil {
			task.Fail()
			return err
		}
		task.Succeed(result)
	}
	return nil
}

// prepare returns a request for each pair. It finds a mistyped source or a missing key before any
// download, which may take hours.
func prepare(ctx context.Context, client *storage.Client, args []string, display *progress.Display) (requests []storage.Request, err error) {
	sources := map[string][]string{} // by destination, however the pairs spell it
	for pair := range slices.Chunk(args, 2) {
		if err := client.CheckSource(pair[0]); err != nil {
			return nil, err
		}
		dest := tree.Resolve(pair[1])
		sources[dest] = append(sources[dest], pair[0])
	}
	key, err := client.FetchKey(ctx, func(text string) { display.Print("Waiting for the key: " + text) })
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(args, 2) {
		requests = append(requests, storage.Request{Source: pair[0], Dest: pair[1], Beside: sources[tree.Resolve(pair[1])], Key: key})
	}
	return requests, nil
}

// report writes err as one sentence, which ends up in the service's status.
func report(err error, stderr io.Writer, terminationLog string) {
	text := err.Error()
	sentence := strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
	fmt.Fprintln(stderr, sentence)
	if log, err := os.OpenFile(terminationLog, os.O_WRONLY|os.O_TRUNC, 0); err == nil {
		fmt.Fprint(log, sentence)
		log.Close()
	}
}
