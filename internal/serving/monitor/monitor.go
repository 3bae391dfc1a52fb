// Package monitor gathers what the API server does not know of a workload: how its revisions answer
// real requests and samples, what Prometheus says of them, and how busy its engines are. It asks in the
// background, so that the workload engine's plan stays a pure function of the last findings.
package monitor

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-serving/berth/internal/operator/loop"
	"github.com/berth-serving/berth/internal/operator/poller"
)

// A Watch says what to ask about one workload. Each part is nil unless it is wanted.
type Watch struct {
	Traffic *TrafficWatch
	Samples *SamplesWatch
	Queries *QueriesWatch
	Load    *LoadWatch
}

// Findings are the last answers. Each part is empty until there is one.
type Findings struct {
	Traffic Traffic
	Samples Samples
	Queries Queries
	Load    Load
}

// A Monitor serves the resources of one controller. The zero value asks nothing.
type Monitor struct {
	traffic poller.Poller[TrafficWatch, Traffic]
	samples poller.Poller[SamplesWatch, Samples]
	queries poller.Poller[QueriesWatch, Queries]
	load    poller.Poller[LoadWatch, Load]
}

// Start has the monitor run with a controller, whose cache must hold the EndpointSlices of activation.CacheRule.
func (m *Monitor) Start(l *loop.Loop) error {
	p := &proxies{cache: l.Client, namespace: l.Settings.Namespace(), transport: &http.Transport{DialContext: dial, IdleConnTimeout: time.Minute}}
	return errors.Join(
		l.Watch(source.Func(m.traffic.Starter(func() poller.Task[TrafficWatch, Traffic] { return &trafficTask{proxies: p} }))),
		l.Watch(source.Func(m.samples.Starter(func() poller.Task[SamplesWatch, Samples] { return &samplesTask{} }))),
		l.Watch(source.Func(m.queries.Starter(func() poller.Task[QueriesWatch, Queries] { return &queriesTask{} }))),
		l.Watch(source.Func(m.load.Starter(func() poller.Task[LoadWatch, Load] { return &loadTask{proxies: p} }))),
	)
}

// Findings returns those about a workload.
func (m *Monitor) Findings(owner client.ObjectKey, workload string) Findings {
	return Findings{m.traffic.Latest(owner, workload), m.samples.Latest(owner, workload), m.queries.Latest(owner, workload), m.load.Latest(owner, workload)}
}

// Keep replaces what is asked about a workload.
func (m *Monitor) Keep(owner client.ObjectKey, workload string, w Watch) {
	keep(&m.traffic, owner, workload, w.Traffic)
	keep(&m.samples, owner, workload, w.Samples)
	keep(&m.queries, owner, workload, w.Queries)
	keep(&m.load, owner, workload, w.Load)
}

func keep[In interface{ identity() string }, Out any](p *poller.Poller[In, Out], owner client.ObjectKey, workload string, in *In) {
	if in == nil {
		p.Stop(owner, func(name string) bool { return name == workload })
	} else {
		p.Keep(owner, workload, (*in).identity(), *in)
	}
}

// Stop ends all asking about those of a resource's workloads that which is true of.
func (m *Monitor) Stop(owner client.ObjectKey, which func(workload string) bool) {
	m.traffic.Stop(owner, which)
	m.samples.Stop(owner, which)
	m.queries.Stop(owner, which)
	m.load.Stop(owner, which)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, network, address)
}

// newTransport follows no redirect and uses no proxy, since the server that answers may be a tenant's. Secure may be nil.
func newTransport(secure *tls.Config) http.RoundTripper {
	return &http.Transport{DialContext: dial, TLSClientConfig: secure, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
}
