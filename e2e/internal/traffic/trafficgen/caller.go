package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/berth-serving/berth/e2e/examples/jsonhttp"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

const patience = 2 * time.Minute

func takeOrders(mux *http.ServeMux) {
	var background atomic.Pointer[run]
	background.Store(&run{})
	mux.Handle(traffic.SendPath, jsonhttp.Handle(func(_ *http.Request, o traffic.Order) (traffic.Tally, error) {
		return start(o, false).wait(), nil
	}))
	mux.Handle(traffic.StartPath, jsonhttp.Handle(func(_ *http.Request, o traffic.Order) (none traffic.Tally, _ error) {
		background.Swap(start(o, true)).endless.Store(false)
		return none, nil
	}))
	mux.Handle(traffic.TallyPath, jsonhttp.Handle(func(*http.Request, traffic.Order) (traffic.Tally, error) {
		return background.Load().tally(), nil
	}))
	mux.Handle(traffic.StopPath, jsonhttp.Handle(func(*http.Request, traffic.Order) (traffic.Tally, error) {
		background.Load().endless.Store(false)
		return background.Load().wait(), nil
	}))
}

// A run is one order being carried out.
type run struct {
	traffic.Order
	endless atomic.Bool
	callers sync.WaitGroup

	mu       sync.Mutex
	outcomes map[string]int
	times    []time.Duration
}

func start(o traffic.Order, endless bool) *run {
	r := &run{Order: o, outcomes: map[string]int{}}
	r.endless.Store(endless)
	for i := range max(o.Callers, 1) {
		// Every fourth caller connects anew for each request.
		r.callers.Go(func() {
			r.call(&http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: r.tls(), DisableKeepAlives: o.Reconnect || i%4 == 3}})
		})
	}
	return r
}

func (r *run) call(client *http.Client) {
	defer client.CloseIdleConnections()
	for i := 0; i < max(r.Each, 1) || r.endless.Load(); i++ {
		began := time.Now()
		outcome, err := r.request(client)
		took := time.Since(began)
		if err != nil {
			outcome = err.Error()
		}
		r.mu.Lock()
		r.outcomes[outcome]++
		r.times = append(r.times, took)
		r.mu.Unlock()
		time.Sleep(r.Pause)
	}
}

func (r *run) wait() traffic.Tally {
	r.callers.Wait()
	return r.tally()
}

func (r *run) tally() traffic.Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := traffic.Tally{Outcomes: maps.Clone(r.outcomes)}
	if slices.Sort(r.times); len(r.times) > 0 {
		t.Median = r.times[len(r.times)/2]
	}
	return t
}

func (r *run) request(client *http.Client) (outcome string, _ error) {
	url, question := "http://"+r.Address+r.Path, `{"instances": [[1, 2, 3, 4]]}`
	if r.CA != "" {
		url = "https://" + r.Address + r.Path
	}
	switch r.Kind {
	case traffic.GRPC:
		return string(r.Kind), r.callGRPC()
	case traffic.Stream:
		url += streamPath
	case traffic.Chat:
		question = fmt.Sprintf(`{"model": %q, "messages": [{"role": "user", "content": "Who?"}], "temperature": 0, "max_tokens": 1}`, r.Model)
	}
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(question))
	if err != nil {
		return "", err
	}
	req.Host, req.GetBody = r.Host, nil // without which net/http would repeat some
	for name, value := range r.Header {
		req.Header.Set(name, value)
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if r.Kind == traffic.Stream && resp.StatusCode == http.StatusOK {
		for end := time.Now().Add(r.Hold); err == nil && time.Now().Before(end); {
			_, err = resp.Body.Read(make([]byte, 1))
		}
		return string(r.Kind), err
	}
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%d, Retry-After %s: %s", resp.StatusCode, resp.Header.Get("Retry-After"), body)
	}
	if r.Kind == traffic.Chat && err == nil {
		return saidIn(body)
	}
	return string(body), err
}

// saidIn leaves out the id and the timings of a completion, which would make every outcome differ.
func saidIn(completion []byte) (string, error) {
	var reply struct {
		Choices []struct{ Message struct{ Content string } }
	}
	if json.Unmarshal(completion, &reply) != nil || len(reply.Choices) == 0 {
		return "", fmt.Errorf("not a completion: %s", completion)
	}
	return strings.TrimSpace(reply.Choices[0].Message.Content), nil
}

// tls returns nil for an order without it.
func (r *run) tls() *tls.Config {
	if r.CA == "" {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.CA))
	return &tls.Config{RootCAs: roots, ServerName: r.Host}
}

func (r *run) callGRPC() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	security := insecure.NewCredentials()
	if config := r.tls(); config != nil {
		security = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient("passthrough:///"+r.Address, grpc.WithTransportCredentials(security), grpc.WithAuthority(r.Host), grpc.WithDisableRetry())
	if err != nil {
		return err
	}
	defer conn.Close()
	health := grpc_health_v1.NewHealthClient(asInference{conn})
	if _, err := health.Check(ctx, &grpc_health_v1.HealthCheckRequest{}); err != nil {
		return err
	}
	if _, err := health.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "absent"}); status.Code(err) != codes.NotFound {
		return fmt.Errorf("the server's NotFound arrived as %s", status.Code(err))
	}
	changes, err := health.Watch(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err == nil {
		_, err = changes.Recv()
	}
	return err
}

// asInference sends every call to inferenceService.
type asInference struct{ conn *grpc.ClientConn }

func (c asInference) Invoke(ctx context.Context, method string, in, out any, opts ...grpc.CallOption) error {
	return c.conn.Invoke(ctx, path.Join("/", inferenceService, path.Base(method)), in, out, opts...)
}

func (c asInference) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.conn.NewStream(ctx, desc, path.Join("/", inferenceService, path.Base(method)), opts...)
}
