package activator

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/report"
)

const maxReport = 16 << 20

// A usageReport has a replica's usage of each Service, by namespace/name.
type usageReport map[string]usage

// peerHandler answers the leader, and gives the managers their reports. It takes no call from another namespace.
func (a *activator) peerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/usage", func(w http.ResponseWriter, _ *http.Request) {
		all := usageReport{}
		for key, proxied := range a.allServices() {
			all[key.String()] = proxied.gate.read().usage
		}
		_ = json.NewEncoder(w).Encode(all) // only a caller who left can make it fail
	})
	// A replica that does not know a Service has no request for it, and so agrees.
	serviceOf := func(r *http.Request) *proxiedService {
		return a.lookUp(client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")})
	}
	mux.HandleFunc("GET "+report.Path+"{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		var counted report.Report
		if proxied := serviceOf(r); proxied != nil {
			counted = proxied.gate.report()
		}
		_ = json.NewEncoder(w).Encode(counted) // only a caller who left can make it fail
	})
	// "seals" in these paths means sleep holds. Replicas of different versions call each other, so the paths are fixed.
	mux.HandleFunc("PUT /v1/seals/{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		if proxied := serviceOf(r); proxied != nil && !proxied.gate.tryHoldForSleep() {
			w.WriteHeader(http.StatusConflict)
		}
	})
	mux.HandleFunc("DELETE /v1/seals/{namespace}/{name}", func(_ http.ResponseWriter, r *http.Request) {
		if proxied := serviceOf(r); proxied != nil {
			proxied.gate.endSleepHold()
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _, _ := net.SplitHostPort(r.RemoteAddr)
		replicas, err := activation.Replicas(r.Context(), a.client, a.Namespace)
		pod, _ := a.cluster.Caller(addressOf(r.RemoteAddr))
		isManager := pod.Namespace == a.Namespace && strings.HasPrefix(r.URL.Path, report.Path)
		if _, known := replicas[caller]; !isManager && (err != nil || !known) {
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

// A totalUsage is the sum of the usage that the replicas report.
type totalUsage struct {
	total usageReport
	// answered lists the replicas that are in it.
	answered []string
	// complete is false if a ready replica did not answer. One that is not ready is stopping or gone, so its
	// requests count if it answers, but it need not.
	complete bool
}

func (a *activator) collectUsage(ctx context.Context, replicas activation.Addresses) totalUsage {
	sum := totalUsage{total: usageReport{}, complete: true}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for address, ready := range replicas {
		calls.Go(func() {
			var one usageReport
			err := a.call(ctx, address, http.MethodGet, "/v1/usage", &one)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				if sum.complete = sum.complete && !ready; ready {
					a.log.Error(err, "Nothing is scaled down while a replica does not answer")
				}
				return
			}
			sum.answered = append(sum.answered, address)
			for key, u := range one {
				if others, found := sum.total[key]; found {
					u = u.plus(others)
				}
				sum.total[key] = u
			}
		})
	}
	calls.Wait()
	return sum
}
