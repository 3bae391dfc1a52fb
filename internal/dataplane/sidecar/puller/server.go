package puller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
)

const (
	// loadTimeout only frees a worker from a server that hangs. A large model takes minutes.
	loadTimeout  = 30 * time.Minute
	readyTimeout = 5 * time.Second
	maxMessage   = 1024
)

var errServerDown = errors.New("the model server is not listening")

// A server has the model repository extension of the Open Inference Protocol.
type server struct {
	address   string
	transport http.RoundTripper
}

func (s server) load(ctx context.Context, name string) error {
	status, message, err := s.do(ctx, http.MethodPost, "/v2/repository/models/"+url.PathEscape(name)+"/load", "{}", loadTimeout)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("the model server answered %d to the load: %s", status, message)
	}
	return err
}

// unload takes a 4xx to mean that the server does not have the model.
func (s server) unload(ctx context.Context, name string) error {
	status, message, err := s.do(ctx, http.MethodPost, "/v2/repository/models/"+url.PathEscape(name)+"/unload", "{}", loadTimeout)
	if err == nil && status >= http.StatusInternalServerError {
		err = fmt.Errorf("the model server answered %d to the unload: %s", status, message)
	}
	return err
}

func (s server) has(ctx context.Context, name string) (bool, error) {
	status, _, err := s.do(ctx, http.MethodGet, "/v2/models/"+url.PathEscape(name)+"/ready", "", readyTimeout)
	return status == http.StatusOK, err
}

func (s server) do(ctx context.Context, method, path, body string, limit time.Duration) (status int, message string, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.transport.RoundTrip(req)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return 0, "", errServerDown
	} else if err != nil {
		return 0, "", fmt.Errorf("the model server did not answer: %w", err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxMessage)) // The status is what counts.
	return resp.StatusCode, strings.TrimSpace(string(text)), nil
}
