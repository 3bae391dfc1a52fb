package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-serving/berth/e2e/internal/poll"
	"github.com/berth-serving/berth/e2e/internal/process"
)

const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	keepalive_requests 100000000;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	server {
		listen 127.0.0.1:%s;
		default_type application/json;
		return 200 '{"predictions":[1,1]}';
	}
}
`

// A server is a program that listens on loopback.
type server struct {
	cmd  *exec.Cmd
	port string
}

func (b *bench) startNginx(ctx context.Context) (*server, error) {
	return start(ctx, func(port string) *exec.Cmd {
		cmd := exec.Command("nginx", "-p", b.dir, "-c", "nginx.conf", "-e", "stderr")
		if err := os.WriteFile(filepath.Join(b.dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, port), 0o600); err != nil {
			cmd.Err = err
		}
		return cmd
	})
}

func start(ctx context.Context, command func(port string) *exec.Cmd) (*server, error) {
	port, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	s := &server{cmd: command(port), port: port}
	if s.cmd.Stderr == nil {
		s.cmd.Stderr = os.Stderr
	}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	err = poll.Until(ctx, 30*time.Second, s.cmd.Path+" to listen", func(context.Context) error {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		s.stop()
	}
	return s, err
}

func (s *server) url() string { return "http://127.0.0.1:" + s.port + "/v2/models/iris/infer" }

func (s *server) stop()              { process.Kill(s.cmd) }
func (s *server) peakMemory() int64  { return process.PeakMemory(s.cmd) }
func (s *server) cpu() time.Duration { return process.CPU(s.cmd) }

func printMetrics(ctx context.Context, port, name string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:"+port+"/metrics", nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, name) {
			fmt.Print("         ", line)
		}
	}
	return err
}
