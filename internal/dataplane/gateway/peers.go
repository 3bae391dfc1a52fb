package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/dataplane/gateway/balance"
	"github.com/berth-serving/berth/internal/dataplane/gateway/catalog"
	"github.com/berth-serving/berth/internal/dataplane/gateway/limits"
	"github.com/berth-serving/berth/internal/dataplane/gateway/llmapi"
)

const (
	peerTimeout = time.Second
	maxNews     = 16 << 20
)

// news is what one replica tells the others. Either side may be the newer, so fields are only ever added.
type news struct {
	Counts []limits.News `json:"counts,omitempty"`
	// Placements are by the namespace/name of a Service.
	Placements map[string][]balance.Placement `json:"placements,omitempty"`
}

func (g *gateway) takeNews() news {
	n := news{g.limiter.Memory.TakeNews(time.Now()), map[string][]balance.Placement{}}
	for _, b := range g.catalog.Backends() {
		if placements := b.Pods.TakePlacements(); len(placements) > 0 {
			n.Placements[b.Key.String()] = placements
		}
	}
	return n
}

// tellPeers sends this replica's news to the others until ctx ends. News that is lost is not sent
// again: it matters for a minute, and budgets catch up through the reports.
func (g *gateway) tellPeers(ctx context.Context) {
	peers := &http.Client{Timeout: peerTimeout, Transport: &http.Transport{DialContext: g.Balance.Dial, IdleConnTimeout: time.Minute}}
	defer peers.CloseIdleConnections()
	var calls sync.WaitGroup
	defer calls.Wait()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		n, others := g.takeNews(), slices.DeleteFunc(g.catalog.Replicas(), func(address string) bool { return address == g.Address })
		if len(others) == 0 || len(n.Counts)+len(n.Placements) == 0 {
			return
		}
		body, _ := json.Marshal(n) // Strings and numbers always marshal.
		for _, address := range others {
			calls.Go(func() { g.tell(ctx, peers, address, body) })
		}
	}, tick)
}

func (g *gateway) tell(ctx context.Context, peers *http.Client, address string, body []byte) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+net.JoinHostPort(address, strconv.Itoa(g.PeerPort))+"/v1/news", bytes.NewReader(body))
	if err != nil {
		return
	}
	if resp, err := peers.Do(req); err != nil {
		g.log.V(1).Info("A replica did not take this one's news", "replica", address, "cause", err.Error())
	} else {
		resp.Body.Close()
	}
}

// A peerListener takes connections only from the gateway's own namespace, which has its replicas and the managers.
type peerListener struct {
	net.Listener
	catalog *catalog.Catalog
}

func (l peerListener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if caller, _, _ := net.SplitHostPort(c.RemoteAddr().String()); l.catalog.IsSystemPod(caller) {
			return c, nil
		}
		c.Close()
	}
}

func (g *gateway) peerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/news", func(w http.ResponseWriter, r *http.Request) {
		caller, _, _ := net.SplitHostPort(r.RemoteAddr)
		if !slices.Contains(g.catalog.Replicas(), caller) {
			http.Error(w, "only the gateway's own pods have news", http.StatusForbidden)
			return
		}
		var n news
		if err := json.NewDecoder(io.LimitReader(r.Body, maxNews)).Decode(&n); err != nil {
			http.Error(w, "the body is not a replica's news", http.StatusBadRequest)
			return
		}
		g.limiter.Memory.Hear(caller, n.Counts, time.Now())
		for _, b := range g.catalog.Backends() {
			b.Pods.Hear(n.Placements[b.Key.String()])
		}
	})
	mux.HandleFunc("GET "+report.Path+"{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		var counted report.Report
		if b := g.catalog.Backend(client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}); b != nil {
			counted = b.Pods.Report()
		}
		llmapi.WriteJSON(w, http.StatusOK, counted)
	})
	return mux
}
