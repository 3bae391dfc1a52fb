package drain_test

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/dataplane/drain"
)

func TestAnUpgradedConnectionIsWaitedFor(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var finished atomic.Bool
	drainer, returned := drain.New(0), make(chan struct{})
	defer close(returned)
	server := &http.Server{Handler: drainer.Track(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if stop(); !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		select {
		case <-returned:
		case <-time.After(200 * time.Millisecond): // the length of the session
			finished.Store(true)
		}
	}))}
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("GET / HTTP/1.1\r\nHost: m\r\n\r\n"))
	require.NoError(t, err)

	require.NoError(t, drainer.Serve(ctx, server, listener))
	assert.True(t, finished.Load())
}
