package puller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"
)

const (
	// LoadTimeout only frees a worker from a server that hangs. A large model takes minutes.
	LoadTimeout = 30 * time.Minute
	// AskTimeout is for a question that the server can answer at once.
	AskTimeout = 5 * time.Second

	maxReply, maxMessage = 1 << 20, 1024
)

// A Server is the model server in the same pod.
type Server struct {
	// Address is its host and port.
	Address   string
	Transport http.RoundTripper
	// Key, if set, is sent as a bearer token.
	Key string
}

// Do sends a request, and returns the status and the body of the reply.
func (s Server) Do(ctx context.Context, method, path, body string, limit time.Duration) (status int, reply string, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+s.Address+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	if req.Header.Set("Content-Type", "application/json"); s.Key != "" {
		req.Header.Set("Authorization", "Bearer "+s.Key)
	}
	resp, err := s.Transport.RoundTrip(req)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return 0, "", ErrServerDown
	} else if err != nil {
		return 0, "", fmt.Errorf("the model server did not answer: %w", err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply)) // The status is what counts.
	return resp.StatusCode, string(text), nil
}

// Shorten makes a reply fit into a message.
func Shorten(reply string) string { return strings.TrimSpace(reply[:min(len(reply), maxMessage)]) }
