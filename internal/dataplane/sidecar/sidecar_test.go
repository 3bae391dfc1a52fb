package sidecar_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/dataplane/sidecar"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/batcher"
	"github.com/berth-serving/berth/internal/dataplane/sidecar/logger"
)

// serve returns the address of a server that speaks HTTP/1.1 and h2c.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// start runs a sidecar. Stop returns once it has exited.
func start(t *testing.T, cfg sidecar.Config) (url string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cfg.Log = zap.NewNop()
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, sidecar.Run(ctx, listener, cfg)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return "http://" + listener.Addr().String(), stop
}

// logTo returns a logger whose events arrive as their type's last word and their body.
func logTo(t *testing.T) (*logger.Config, chan string) {
	events := make(chan string, 9)
	sink := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		events <- strings.TrimPrefix(r.Header.Get("Ce-Type"), "org.kubeflow.serving.inference.") + " " + string(body)
	})
	return &logger.Config{URL: "http://" + sink, Requests: true, Responses: true, Workers: 1, QueueBytes: 1 << 20}, events
}

// post returns the status and the body. Header holds names and values in turn.
func post(t *testing.T, url, body string, header ...string) string {
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return strings.TrimSpace(resp.Status[:4] + resp.Header.Get("K-Network-Hash") + string(reply))
}

func TestABatchedReplyIsLoggedAndFlushedAtExit(t *testing.T) {
	logging, events := logTo(t)
	url, stop := start(t, sidecar.Config{
		Server: serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"predictions":[2]}`) }),
		Logger: logging, Batcher: &batcher.Config{MaxSize: 1, MaxLatency: time.Hour, MaxBody: 99},
	})
	reply := post(t, url+"/v1/models/m:predict", `{"instances":[1]}`)
	assert.Regexp(t, `^200 {"message":"","batchId":"[-\w]{36}","predictions":\[2\]}$`, reply)
	stop()
	require.Len(t, events, 2)
	assert.Equal(t, `request {"instances":[1]}`, <-events)
	assert.Equal(t, "response "+reply[4:]+"\n", <-events)
}

func TestTheServerSeesTheRequestAsItWasSent(t *testing.T) {
	logging, events := logTo(t)
	url, _ := start(t, sidecar.Config{Logger: logging, Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusTeapot)
		_, _ = io.WriteString(w, "http://"+r.Host+r.RequestURI+" "+r.Header.Get("X-Forwarded-For"))
	})})
	assert.Equal(t, "418 "+url+"/a%2Fb?c=1;d client", post(t, url+"/a%2Fb?c=1;d", "one", "X-Forwarded-For", "client"))
	assert.Contains(t, post(t, url+"/crash", "two"), "502 the model server did not answer")
	assert.Equal(t, []string{"request one", "request two"}, []string{<-events, <-events})
}

func TestAGRPCStreamPassesBothWays(t *testing.T) {
	logging, events := logTo(t)
	url, _ := start(t, sidecar.Config{Logger: logging, Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
			_, _ = io.WriteString(w, r.Proto+lines.Text()+"\n")
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})})
	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	defer h2c.CloseIdleConnections()
	body, send := io.Pipe()
	resp, err := (&http.Client{Transport: h2c}).Post(url, "application/grpc", body)
	require.NoError(t, err)
	defer resp.Body.Close()
	replies := bufio.NewScanner(resp.Body)
	for _, message := range []string{"a", "b"} {
		_, _ = io.WriteString(send, message+"\n")
		require.True(t, replies.Scan())
		assert.Equal(t, "HTTP/2.0"+message, replies.Text())
	}
	send.Close()
	assert.False(t, replies.Scan())
	assert.Equal(t, "0", resp.Trailer.Get("Grpc-Status"))
	assert.ElementsMatch(t, []string{"request a\nb\n", "response HTTP/2.0a\nHTTP/2.0b\n"}, []string{<-events, <-events})
}

func TestProbes(t *testing.T) {
	var ready atomic.Bool
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !ready.Load() || r.URL.Path != "/ready" || r.Header.Get("X-Key") != "k" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	_, port, _ := net.SplitHostPort(server)
	probes, err := sidecar.ParseProbes(`[{"exec":{}}, {"tcpSocket":{"port":"http"},"timeoutSeconds":60},
		{"httpGet":{"path":"/ready","port":` + port + `,"httpHeaders":[{"name":"X-Key","value":"k"}]},"timeoutSeconds":60}]`)
	require.NoError(t, err)
	logging, events := logTo(t)
	url, stop := start(t, sidecar.Config{Server: server, Probes: probes, Logger: logging})

	kubelet := []string{"User-Agent", "kube-probe/1.34", "K-Network-Probe", "queue"}
	assert.Contains(t, post(t, url, "", kubelet...), "503 the model server is not ready")
	ready.Store(true)
	assert.Equal(t, "200 queue", post(t, url, "", kubelet...))
	assert.Regexp(t, "^400", post(t, url, "", "User-Agent", "Knative-Activator-Probe"))
	assert.Regexp(t, "^400", post(t, url, "", "K-Network-Probe", "probe"))
	assert.Equal(t, "200 hash", post(t, url, "", "K-Network-Probe", "probe", "K-Network-Hash", "hash"))
	stop()
	assert.Empty(t, events)
}

func TestAReplyMayBeginBeforeTheRequestHasEnded(t *testing.T) {
	url, _ := start(t, sidecar.Config{Server: serve(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		assert.NoError(t, control.EnableFullDuplex())
		assert.NoError(t, control.Flush())
		n, _ := io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, strconv.FormatInt(n, 10))
	})})
	for range 20 {
		require.Equal(t, "200 200000", post(t, url, strings.Repeat("x", 200000)))
	}
}

func TestARequestThatTheServerHasReadIsNotSentAgain(t *testing.T) {
	logging, _ := logTo(t)
	logging.Responses = false
	for name, cfg := range map[string]sidecar.Config{
		"alone": {}, "with a logger": {Logger: logging}, "with a batcher": {Batcher: &batcher.Config{MaxSize: 1, MaxBody: 99}},
	} {
		var crashes atomic.Int32
		cfg.Server = serve(t, func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.Header.Get("Idempotency-Key") == "crash" {
				crashes.Add(1)
				panic(http.ErrAbortHandler)
			}
			_, _ = io.WriteString(w, `{"predictions":[2]}`)
		})
		url, _ := start(t, cfg)
		for path, body := range map[string]string{"/v1/models/m:predict": `{"instances":[1]}`, "/reset": ""} {
			require.Regexp(t, "^200", post(t, url+path, body), "this leaves a connection to use again")
			assert.Regexp(t, "^502", post(t, url+path, body, "Idempotency-Key", "crash"), name)
			assert.EqualValues(t, 1, crashes.Swap(0), name)
		}
	}
}
