package activator

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
)

const maxReport = 16 << 20

// A report has a replica's usage of each Service, by namespace/name.
type report map[string]usage

// peerHandler answers the leader. It takes calls only from the activator's own pods.
func (a *activator) peerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/usage", func(w http.ResponseWriter, _ *http.Request) {
		all := report{}
		for key, f := range a.allFronts() {
			all[key.String()] = f.gate.read().usage
		}
		_ = json.NewEncoder(w).Encode(all) // only a caller who left can make it fail
	})
	// A replica that does not know a Service has no request for it, and so agrees.
	frontOf := func(r *http.Request) *front {
		return a.front(client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")})
	}
	mux.HandleFunc("PUT /v1/seals/{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		if f := frontOf(r); f != nil && !f.gate.trySeal() {
			w.WriteHeader(http.StatusConflict)
		}
	})
	mux.HandleFunc("DELETE /v1/seals/{namespace}/{name}", func(_ http.ResponseWriter, r *http.Request) {
		if f := frontOf(r); f != nil {
			f.gate.unseal()
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _, _ := net.SplitHostPort(r.RemoteAddr)
		replicas, err := activation.Replicas(r.Context(), a.client, a.Namespace)
		if _, known := replicas[caller]; err != nil || !known {
			http.Error(w, "this port is for the activator's own pods", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// call decodes a replica's answer into reply, unless that is nil.
func (a *activator) call(ctx context.Context, address, method, path string, reply any) error {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+net.JoinHostPort(address, strconv.Itoa(a.PeerPort))+path, nil)
	if err != nil {
		return err
	}
	resp, err := a.peers.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the replica at %s answered %s", address, resp.Status)
	}
	if reply == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(resp.Body, maxReport)).Decode(reply)
}

// A census is the usage that all replicas report.
type census struct {
	total report
	// answered lists the replicas that are in it.
	answered []string
	// whole is false if a ready replica is not. One that is not ready is stopping or gone: its
	// requests count for as long as it answers.
	whole bool
}

func (a *activator) takeCensus(ctx context.Context, replicas activation.Addresses) census {
	c := census{total: report{}, whole: true}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for address, ready := range replicas {
		calls.Go(func() {
			var one report
			err := a.call(ctx, address, http.MethodGet, "/v1/usage", &one)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				if c.whole = c.whole && !ready; ready {
					a.log.Error(err, "Nothing is scaled down while a replica does not answer")
				}
				return
			}
			c.answered = append(c.answered, address)
			for key, u := range one {
				if others, found := c.total[key]; found {
					u = u.plus(others)
				}
				c.total[key] = u
			}
		})
	}
	calls.Wait()
	return c
}
