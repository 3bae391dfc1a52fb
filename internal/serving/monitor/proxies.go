package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/report"
)

const reportTimeout = 2 * time.Second

// proxies are the replicas of the activator and of the gateway.
type proxies struct {
	cache     client.Reader
	namespace string
	transport http.RoundTripper
}

// reports returns what the replicas with the given roles know of a Service. Complete is false if a ready one did not answer.
func (p *proxies) reports(ctx context.Context, service client.ObjectKey, roles ...string) (all []report.Report, complete bool) {
	slices, err := activation.ReplicaSlices(ctx, p.cache, p.namespace, roles...)
	complete = err == nil
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, slice := range slices {
		port := strconv.Itoa(int(activation.PortsOf(&slice)[report.PortName]))
		for address, ready := range activation.AddressesOf(slice) {
			calls.Go(func() {
				one, err := p.ask(ctx, "http://"+net.JoinHostPort(address, port)+report.Path+service.String())
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					all = append(all, one)
				} else if ready {
					complete = false
				}
			})
		}
	}
	calls.Wait()
	return all, complete
}

func (p *proxies) ask(ctx context.Context, url string) (one report.Report, _ error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return one, err
	}
	resp, err := p.transport.RoundTrip(req)
	if err != nil {
		return one, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return one, errors.New(resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&one)
	return one, err
}
