package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-serving/berth/e2e/internal/process"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

const (
	replyTokens     = 200
	rateConnections = 32
	traefikRoutes   = `http:
  routers: {all: {rule: 'PathPrefix("/")', service: engine}}
  services: {engine: {loadBalancer: {servers: [{url: "http://%s"}]}}}
`
)

// A sample is all the turns of one server.
type sample struct {
	// times are sorted, and so are rates, which has one for each turn.
	times []time.Duration
	rates []float64
	cpu   time.Duration
}

// millis returns a quantile of the times.
func (s *sample) millis(q float64) float64 {
	return s.times[int(q*float64(len(s.times)))].Seconds() * 1000
}

func (s *sample) rate() float64 { return s.rates[len(s.rates)/2] }

func (b *bench) latency(ctx context.Context) error {
	r, engine, gateway, model, err := b.gatewayBeforeStandIns(ctx, 1)
	if err != nil {
		return err
	}
	shared, err := r.startGatewayWithValkey(ctx)
	if err != nil {
		return err
	}
	samples, err := b.compare(ctx, model, 1, engine, gateway, shared)
	if err != nil {
		return err
	}
	added := func(i int, q float64) float64 { return samples[i].millis(q) - samples[0].millis(q) }
	b.heading("Latency of a chat, with key, limits and usage on")
	b.note("the engine directly: median, p99", "%.2f, %.2f ms", samples[0].millis(0.5), samples[0].millis(0.99))
	b.atMost("added at the median", "%.2f ms", added(1, 0.5), 0.5)
	b.atMost("added at p99", "%.2f ms", added(1, 0.99), 2)
	b.note("added with Valkey: median, p99", "%.2f, %.2f ms", added(2, 0.5), added(2, 0.99))
	return nil
}

func (b *bench) rate(ctx context.Context) error {
	r, engine, gateway, model, err := b.gatewayBeforeStandIns(ctx, 1)
	if err != nil {
		return err
	}
	traefik, err := r.startTraefik(ctx, engine)
	if err != nil {
		return err
	}
	samples, err := b.compare(ctx, model, rateConnections, engine, traefik, gateway)
	if err != nil {
		return err
	}
	b.heading("Requests a second on %d connections, and CPU for each", rateConnections)
	for i, name := range []string{"the engine directly", "Traefik", "the gateway"} {
		b.note(name, "%.0f, %d µs", samples[i].rate(), samples[i].cpu.Microseconds()/int64(len(samples[i].times)))
	}
	b.atLeast("the gateway's rate over Traefik's", "%.2f", samples[2].rate()/samples[1].rate(), 0.7)
	return nil
}

func (b *bench) gatewayBeforeStandIns(ctx context.Context, engines int) (r *rig, engine, gateway *server, model string, err error) {
	if r, err = b.needRig(ctx); err == nil {
		engine, model, err = r.startStandIns(ctx, engines)
	}
	if err == nil {
		gateway, err = r.startGateway(ctx)
	}
	return r, engine, gateway, model, err
}

func (r *rig) startGatewayWithValkey(ctx context.Context) (*server, error) {
	program, err := r.conda(ctx, stack.Valkey, "valkey-server")
	if err != nil {
		return nil, err
	}
	port, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	valkey, err := r.launch(ctx, "127.0.0.1:"+port, nil, program, "--bind", "127.0.0.1", "--port", port, "--save", "")
	if err != nil {
		return nil, err
	}
	return r.startGateway(ctx, "STORE_URL=redis://"+valkey.address)
}

// startTraefik runs it with no middleware, log or metrics.
func (r *rig) startTraefik(ctx context.Context, engine *server) (*server, error) {
	program, err := r.conda(ctx, stack.Traefik, "traefik")
	if err != nil {
		return nil, err
	}
	port, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(r.path("routes.yaml"), fmt.Appendf(nil, traefikRoutes, engine.address), 0o600); err != nil {
		return nil, err
	}
	return r.launch(ctx, "127.0.0.1:"+port, nil, program, "--entrypoints.web.address=127.0.0.1:"+port,
		"--providers.file.filename="+r.path("routes.yaml"), "--global.checknewversion=false", "--global.sendanonymoususage=false")
}

// compare has the servers take turns, so that other load on the machine falls on all.
func (b *bench) compare(ctx context.Context, model string, connections int, servers ...*server) ([]sample, error) {
	bodies := chatBodies(b.seed, 1000, model, replyTokens, false)
	// Requests are written out beforehand, so that the caller takes little of the machine.
	requests := make([][]byte, len(bodies))
	for i, body := range bodies {
		var text bytes.Buffer
		if err := b.rig.request(ctx, "localhost", chatPath, body).Write(&text); err != nil {
			return nil, err
		}
		requests[i] = text.Bytes()
	}
	for _, s := range servers {
		if err := b.rig.await(ctx, s.address, chatPath, bodies[0]); err != nil {
			return nil, err
		}
		if err := new(sample).take(ctx, s, requests, connections, b.duration/2); err != nil { // to warm it up
			return nil, err
		}
	}
	samples := make([]sample, len(servers))
	for turn := range b.rounds * len(servers) {
		i := turn % len(servers)
		if err := samples[i].take(ctx, servers[i], requests, connections, b.duration); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

// take adds one turn, in which each connection sends a request as soon as it has its last reply.
func (s *sample) take(ctx context.Context, from *server, requests [][]byte, connections int, duration time.Duration) error {
	var callers errgroup.Group
	times, cpu, began := make([][]time.Duration, connections), process.CPU(from.Cmd), time.Now()
	for i := range connections {
		callers.Go(func() (err error) {
			times[i], err = hammer(ctx, from.address, requests, i*len(requests)/connections, began.Add(duration))
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	took, all := time.Since(began), slices.Concat(times...)
	s.times, s.rates, s.cpu = append(s.times, all...), append(s.rates, float64(len(all))/took.Seconds()), s.cpu+process.CPU(from.Cmd)-cpu
	slices.Sort(s.times)
	slices.Sort(s.rates)
	return nil
}

func hammer(ctx context.Context, address string, requests [][]byte, first int, end time.Time) (times []time.Duration, _ error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(end.Add(30 * time.Second)); err != nil {
		return nil, err
	}
	replies := bufio.NewReader(conn)
	for len(times) == 0 || time.Now().Before(end) {
		sent := time.Now()
		if _, err := conn.Write(requests[(first+len(times))%len(requests)]); err != nil {
			return nil, err
		}
		resp, err := http.ReadResponse(replies, nil)
		if err != nil {
			return nil, err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		if resp.Body.Close(); err != nil {
			return nil, err
		} else if resp.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("%s answered %s", address, resp.Status)
		}
		times = append(times, time.Since(sent))
	}
	return times, nil
}
