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

// hearPeer takes calls only from the gateway's own pods.
func (g *gateway) hearPeer(w http.ResponseWriter, r *http.Request) {
	caller, _, _ := net.SplitHostPort(r.RemoteAddr)
	var news []limits.News
	switch {
	case !slices.Contains(g.catalog.Replicas(), caller):
		http.Error(w, "this port is for the gateway's own pods", http.StatusForbidden)
	case r.Method != http.MethodPost || r.URL.Path != "/v1/counts":
		http.NotFound(w, r)
	case json.NewDecoder(io.LimitReader(r.Body, maxNews)).Decode(&news) != nil:
		http.Error(w, "the body is not a list of counts", http.StatusBadRequest)
	default:
		g.limiter.Memory.Hear(caller, news, time.Now())
	}
}
