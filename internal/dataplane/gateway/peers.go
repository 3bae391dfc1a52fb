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

	"github.com/berth-serving/berth/internal/dataplane/gateway/catalog"
	"github.com/berth-serving/berth/internal/dataplane/gateway/limits"
)

const (
	peerTimeout = time.Second
	maxNews     = 16 << 20
)

// tellPeers sends this replica's counts to the others until ctx ends. News that is lost is not sent
// again: it matters for a minute, and budgets catch up through the reports.
func (g *gateway) tellPeers(ctx context.Context) {
	peers := &http.Client{Timeout: peerTimeout, Transport: &http.Transport{DialContext: g.Balance.Dial, IdleConnTimeout: time.Minute}}
	defer peers.CloseIdleConnections()
	var calls sync.WaitGroup
	defer calls.Wait()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		news := g.limiter.Memory.TakeNews(time.Now())
		if len(news) == 0 {
			return
		}
		body, _ := json.Marshal(news) // Strings and numbers always marshal.
		for _, address := range g.catalog.Replicas() {
			if address != g.Address {
				calls.Go(func() { g.tell(ctx, peers, address, body) })
			}
		}
	}, tick)
}

func (g *gateway) tell(ctx context.Context, peers *http.Client, address string, body []byte) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+net.JoinHostPort(address, strconv.Itoa(g.PeerPort))+"/v1/counts", bytes.NewReader(body))
	if err != nil {
		return
	}
	if resp, err := peers.Do(req); err != nil {
		g.log.V(1).Info("A replica did not take this one's counts", "replica", address, "cause", err.Error())
	} else {
		resp.Body.Close()
	}
}

// A peerListener takes connections only from the gateway's own pods.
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
		if caller, _, _ := net.SplitHostPort(c.RemoteAddr().String()); slices.Contains(l.catalog.Replicas(), caller) {
			return c, nil
		}
		c.Close()
	}
}

func (g *gateway) peerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/counts", func(w http.ResponseWriter, r *http.Request) {
		var news []limits.News
		if err := json.NewDecoder(io.LimitReader(r.Body, maxNews)).Decode(&news); err != nil {
			http.Error(w, "the body is not a list of counts", http.StatusBadRequest)
			return
		}
		caller, _, _ := net.SplitHostPort(r.RemoteAddr)
		g.limiter.Memory.Hear(caller, news, time.Now())
	})
	return mux
}
