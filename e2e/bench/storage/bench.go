package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// The targets.
const (
	maxPlainRatio = 1.1
	maxTinyTime   = 60 * time.Millisecond
	maxMemory     = 64 * mib
)

type bench struct {
	initializer, tool string
	s5cmd, weed       string
	rounds            int
}

// fetch returns the path of a program, in the prefix that the tool prints for these arguments.
func (b *bench) fetch(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, b.tool, args...)
	cmd.Stderr = os.Stderr
	prefix, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("fetching %s: %w", program, err)
	}
	return filepath.Join(strings.TrimSpace(string(prefix)), "bin", program), nil
}

// command runs a program with no settings but those of one store.
func command(ctx context.Context, endpoint, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_REGION=us-east-1",
		"AWS_ENDPOINT_URL=" + endpoint, "S3_ENDPOINT_URL=" + endpoint, "AWS_EC2_METADATA_DISABLED=true",
	}
	return cmd
}

// contender is one way to get through a workload.
type contender struct {
	name    string
	run     func() (sample, error)
	samples []sample
}

// compare times the download of a workload from SeaweedFS.
func (b *bench) compare(ctx context.Context, w workload, dir string) error {
	store, err := startSeaweedFS(ctx, b.weed, dir)
	if err != nil {
		return err
	}
	defer store.stop()
	originals, dest := filepath.Join(dir, "originals"), filepath.Join(dir, "dest")
	if err := b.upload(ctx, store, w, originals); err != nil {
		return err
	}
	download := func(verify bool, program string, args ...string) func() (sample, error) {
		return func() (sample, error) {
			cmd := command(ctx, store.endpoint, program, args...)
			cmd.Env = append(cmd.Env, fmt.Sprint("STORAGE_VERIFY_CHECKSUMS=", verify))
			return measure(cmd, store.cpu, w, dest)
		}
	}
	s5cmd := &contender{name: "s5cmd", run: download(false, b.s5cmd, "--log", "error", "cp", folderURI+"/*", dest+"/")}
	plain := &contender{name: "initializer, sizes only", run: download(false, b.initializer, folderURI, dest)}
	verified := &contender{name: "initializer, MD5", run: download(true, b.initializer, folderURI, dest)}
	hash := &contender{name: "MD5 alone", run: func() (sample, error) { return hashFiles(originals) }}
	contenders := []*contender{s5cmd, plain, verified, hash}
	if err := errors.Join(b.alternate(contenders, dest), requireVerified(verified, w)); err != nil {
		return err
	}
	printTable(w, contenders)
	printVerdicts(w, summarize(s5cmd.samples), summarize(plain.samples), summarize(verified.samples))
	return nil
}

// alternate takes turns between the programs, so that other load on the machine affects them equally.
func (b *bench) alternate(contenders []*contender, dest string) error {
	for round := range b.rounds + 1 {
		for i := range contenders {
			c := contenders[(round+i)%len(contenders)]
			s, err := observe(c.run)
			if err := errors.Join(err, os.RemoveAll(dest)); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			if round > 0 { // The first round warms the server.
				c.samples = append(c.samples, s)
			}
		}
	}
	return nil
}

func requireVerified(initializer *contender, w workload) error {
	for _, s := range initializer.samples {
		if !strings.Contains(s.output, fmt.Sprintf("%d of %[1]d verified", w.files)) {
			return fmt.Errorf("the store gave no checksums: %s", s.output)
		}
	}
	return nil
}

// upload sends each file in one request, so that its ETag is its MD5.
func (b *bench) upload(ctx context.Context, store *seaweedFS, w workload, originals string) error {
	if err := writeFiles(w, originals); err != nil {
		return err
	}
	for _, args := range [][]string{{"mb", "s3://" + bucket}, {"--numworkers", "8", "cp", "--part-size", "4096", originals + "/*", folderURI + "/"}} {
		if output, err := command(ctx, store.endpoint, b.s5cmd, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("s5cmd %v: %w: %.500s", args, err, output)
		}
	}
	return nil
}

// measureMemory downloads from a store that generates its files, so that the disk needs room for only one copy.
func (b *bench) measureMemory(ctx context.Context, w workload, dir string) error {
	store := httptest.NewServer(newSyntheticStore(w))
	defer store.Close()
	dest := filepath.Join(dir, "dest")
	s, err := measure(command(ctx, store.URL, b.initializer, folderURI+"/", dest), func() time.Duration { return 0 }, w, dest)
	if err != nil {
		return err
	}
	fmt.Printf("\n%s, from a synthetic store, CRC32C\n", w.name)
	printMemory(s.memory)
	return nil
}
