package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/process"
	"github.com/berth-serving/berth/internal/contract/origin"
)

// artifacts are pulled from a registry, and verified by both programs.
var artifacts = []workload{{"oci-1x2GiB", 1, 2 * gib}, {"oci-4x512MiB", 4, 512 * mib}}

// compareWithORAS times the pull of an artifact from CNCF Distribution on loopback.
func (b *bench) compareWithORAS(ctx context.Context, w workload, dir string) error {
	oras, err := b.fetch(ctx, "oras", "conda", "oras", "oras=1.2.3")
	if err != nil {
		return err
	}
	registry, host, err := b.startRegistry(ctx, dir)
	if err != nil {
		return err
	}
	defer process.Kill(registry)
	reference, dest := host+"/model:1", filepath.Join(dir, "dest")
	if err := push(ctx, oras, reference, w, filepath.Join(dir, "originals")); err != nil {
		return err
	}
	pull := func(name, program string, args ...string) *contender {
		return &contender{name: name, run: func() (sample, error) {
			cmd := exec.CommandContext(ctx, program, args...)
			cmd.Env = []string{"HOME=" + dir, origin.PlainHTTPVariable + "=" + host}
			return measure(cmd, func() time.Duration { return process.CPU(registry) }, w, dest)
		}}
	}
	contenders := []*contender{pull("oras", oras, "pull", "--plain-http", "--output", dest, reference), pull("initializer, SHA-256", b.initializer, "oci+fetch://"+reference, dest)}
	if err := errors.Join(b.alternate(contenders, dest), requireVerified(contenders[1], w)); err != nil {
		return err
	}
	printTable(w, contenders)
	theirs, ours := summarize(contenders[0].samples), summarize(contenders[1].samples)
	ratio := ours.wall.Seconds() / theirs.wall.Seconds()
	verdict(ratio <= maxPlainRatio, "verified: %.2f x oras, target %.1f", ratio, maxPlainRatio)
	printMemory(ours.memory)
	return nil
}

func push(ctx context.Context, oras, reference string, w workload, originals string) error {
	if err := writeFiles(w, originals); err != nil {
		return err
	}
	defer os.RemoveAll(originals)
	cmd := exec.CommandContext(ctx, oras, "push", "--plain-http", reference)
	cmd.Dir, cmd.Env = originals, []string{"HOME=" + originals}
	for i := range w.files {
		cmd.Args = append(cmd.Args, fileName(i))
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("oras push: %w: %.500s", err, output)
	}
	return nil
}

func (b *bench) startRegistry(ctx context.Context, dir string) (_ *exec.Cmd, host string, _ error) {
	program, err := b.fetch(ctx, "registry", "registry")
	if err != nil {
		return nil, "", err
	}
	port, err := process.FreePort()
	host, config := "127.0.0.1:"+port, filepath.Join(dir, "registry.yaml")
	text := fmt.Appendf(nil, "{version: 0.1, log: {level: error}, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}}", host, filepath.Join(dir, "registry"))
	cmd := exec.CommandContext(ctx, program, "serve", config)
	if err := cmp.Or(err, os.WriteFile(config, text, 0o600)); err != nil {
		return nil, "", err
	}
	if err := cmd.Start(); err != nil {
		return nil, "", err
	}
	err = poll.Until(ctx, time.Minute, "the registry to listen", func(context.Context) error {
		resp, err := http.Get("http://" + host)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
	if err != nil {
		process.Kill(cmd)
	}
	return cmd, host, err
}
