package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-serving/berth/e2e/internal/poll"
)

// A manager is the program under test.
type manager struct {
	*program
	metricsURL, profileURL string
}

func (b *bench) startManager(ctx context.Context, c *controlPlane, k *kind) (*manager, error) {
	ports, err := freePorts(4)
	if err = cmp.Or(err, c.grant(ctx, k.manager)); err != nil {
		return nil, err
	}
	const host = "127.0.0.1:"
	m := &manager{metricsURL: "http://" + host + ports[0] + "/metrics", profileURL: "http://" + host + ports[3] + "/debug/pprof/"}
	args := []string{
		filepath.Join(b.bin, k.manager), "--kubeconfig=" + c.path(k.manager),
		"--metrics-addr=" + host + ports[0], "--health-probe-addr=" + host + ports[1],
		"--webhook-host=127.0.0.1", "--webhook-port=" + ports[2], "--webhook-cert-dir=" + c.dir,
	}
	if b.profiles != "" {
		args = append(args, "--pprof-addr="+host+ports[3])
	}
	m.program, err = c.launchWithEnv(ctx, b.managerEnv(), func(ctx context.Context) error {
		_, err := get(ctx, "http://"+host+ports[1]+"/readyz")
		return err
	}, args...)
	return m, cmp.Or(err, c.registerWebhooks(ctx, k, ports[2]))
}

// managerEnv returns the variables that a chart would set.
func (b *bench) managerEnv() []string {
	env := []string{"POD_NAMESPACE=" + home}
	if b.memoryLimit > 0 {
		env = append(env, fmt.Sprintf("GOMEMLIMIT=%dMiB", b.memoryLimit*8/10))
	}
	return env
}

func get(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(url + " answered " + resp.Status)
	}
	return io.ReadAll(resp.Body)
}

// metrics is a page of them.
type metrics string

func (m *manager) metrics(ctx context.Context) (metrics, error) {
	page, err := get(ctx, m.metricsURL)
	return metrics(page), err
}

// sum adds up the series whose names and labels start with prefix.
func (page metrics) sum(prefix string) (sum float64) {
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, prefix) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64) // The manager wrote it.
			sum += value
		}
	}
	return sum
}

// writes counts the manager's requests other than reads and watches. Events are among them.
func (page metrics) writes() (sum float64) {
	for line := range strings.Lines(string(page)) {
		if !strings.Contains(line, `method="GET"`) {
			sum += metrics(line).sum("rest_client_requests_total{")
		}
	}
	return sum
}

// settle waits until the manager has made at least that many passes and has no more to make, and returns its metrics then.
func (m *manager) settle(ctx context.Context, passes int) (page metrics, _ error) {
	before := -1.0
	err := poll.Until(ctx, waitTimeout, "the manager to be idle", func(ctx context.Context) (err error) {
		if page, err = m.metrics(ctx); err != nil {
			return err
		}
		made := page.sum("controller_runtime_reconcile_total{")
		if work := made + page.writes(); work != before || made < float64(passes) || page.sum("workqueue_depth{")+page.sum("controller_runtime_active_workers{") > 0 {
			before = work
			return fmt.Errorf("it is at work, after %.0f passes", made)
		}
		return nil
	})
	return page, err
}

// profile saves one of pprof's in dir, unless that is empty.
func (m *manager) profile(ctx context.Context, dir, name, query string) {
	if dir == "" {
		return
	}
	data, err := get(ctx, m.profileURL+query)
	if err = cmp.Or(err, os.MkdirAll(dir, 0o750)); err == nil {
		err = os.WriteFile(filepath.Join(dir, name+".pprof"), data, 0o600)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "no profile:", err)
	}
}
