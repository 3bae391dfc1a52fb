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
	"github.com/berth-serving/berth/internal/contract/origin"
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

type flags struct {
	terminationLog            string
	requireSignature, mounted bool
}

func run(ctx context.Context, args []string, stderr *os.File) int {
	var f flags
	cmd := &cobra.Command{
		Use:   "storage-initializer SOURCE DEST [SOURCE DEST ...]",
		Short: "Download each SOURCE into the folder DEST",
		Long: `Download each SOURCE into the folder DEST, verified and resumable.

A source is s3://BUCKET/PATH, gs://BUCKET/PATH, hf://OWNER/NAME[/PATH][:REVISION],
modelscope://OWNER/NAME[:REVISION], oci+fetch://REGISTRY/REPOSITORY[:TAG],
hdfs://PATH, file://PATH, or the URL of a file, a git repository, or a path in
Azure Blob Storage or Azure Files.
Credentials, settings and the ID of an encrypted model's key come from the
environment; see docs/storage.md.`,
		Version:       version.Version,
		Args:          pairs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, args []string) error {
			width, _, _ := term.GetSize(int(stderr.Fd())) // 0 unless it is a terminal
			return f.run(cmd.Context(), args, progress.NewDisplay(stderr, width))
		},
	}
	cmd.Flags().StringVar(&f.terminationLog, "termination-log", "/dev/termination-log",
		"file that gets the versions that were downloaded, or the reason for a failure, if it exists")
	cmd.Flags().BoolVar(&f.requireSignature, origin.RequireFlag, false, "fail unless "+origin.RulesVariable+" has rules")
	cmd.Flags().BoolVar(&f.mounted, origin.MountedFlag, false, "download nothing, and check the signature of what is in each DEST")
	cmd.SetArgs(args)
	if err := cmd.ExecuteContext(ctx); err != nil {
		report(err, stderr, f.terminationLog)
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

func (f flags) run(ctx context.Context, args []string, display *progress.Display) error {
	client, err := storage.NewClient(env.FromProcess())
	if err != nil {
		return fmt.Errorf("cannot use the storage settings: %w", err)
	}
	if (f.requireSignature || f.mounted) && !client.RequiresSignature() {
		return fmt.Errorf("cannot check a signature: %s is not set", origin.RulesVariable)
	}
	config, err := downloadjob.ReadConfig(os.Getenv)
	if err != nil {
		return err
	}
	_, noLog := os.Stat(f.terminationLog)
	pod := &podVersions{client: client, held: origin.ParseVersions(os.Getenv(origin.HeldVariable)), reports: noLog == nil}
	switch {
	case f.mounted:
		err = pod.checkMounted(ctx, args, display)
	case config.Job != "":
		return download(ctx, client, args, display, func(ctx context.Context, req storage.Request) (storage.Result, error) {
			return downloadForCache(ctx, client, req, config)
		})
	default:
		err = download(ctx, client, args, display, pod.download)
	}
	if err != nil {
		return err
	}
	return pod.report(f.terminationLog)
}

type fetcher func(context.Context, storage.Request) (storage.Result, error)

func download(ctx context.Context, client *storage.Client, args []string, display *progress.Display, fetch fetcher) error {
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
	writeIfPresent(terminationLog, sentence)
}

// writeIfPresent leaves the termination message of a container. Outside one there is no such file.
func writeIfPresent(name, text string) {
	if log, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0); err == nil {
		fmt.Fprint(log, text)
		log.Close()
	}
}
