package activator

import (
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

// maxCanaries bounds the work for each request. A tenant can write any config on a Service.
const maxCanaries = 16

// A canary is the pods that take a share of a Service's requests.
type canary struct {
	activation.Canary
	pool pool
	turn reverseproxy.Turn
}

// canaries are those of one Service.
type canaries []*canary

func canariesOf(config activation.ServiceConfig) []activation.Canary {
	all := config.Canaries()
	return all[:min(len(all), maxCanaries)]
}

// next keeps the turns and the connections of the canaries that stay. Pods has the EndpointSlices of each.
func (all canaries) next(config activation.ServiceConfig, pods [][]discoveryv1.EndpointSlice, opts *Options) (next canaries) {
	for i, wanted := range canariesOf(config) {
		c := &canary{}
		if known := slices.IndexFunc(all, func(c *canary) bool { return c.Pods == wanted.Pods }); known >= 0 {
			c = all[known]
		}
		c.Canary, c.pool = wanted, c.pool.next(pods[i], opts.Dial)
		next = append(next, c)
	}
	return next
}

// choose returns the canary whose turn it is, or nil if the request is for a stable pod.
func (all canaries) choose(stable *reverseproxy.Turn) *canary {
	stable.Weight = 100
	for _, c := range all {
		c.turn.Weight = min(max(c.Percent, 0), stable.Weight)
		if stable.Weight -= c.turn.Weight; c.Trial != "" {
			if reverseproxy.ByChance(c.turn.Weight) {
				return c
			}
			c.turn.Weight = 0
		}
	}
	i := reverseproxy.Next(len(all)+1, func(i int) *reverseproxy.Turn {
		if i == 0 {
			return stable
		}
		return &all[i-1].turn
	})
	if i <= 0 {
		return nil
	}
	return all[i-1]
}

// with returns the canary that has a share and the pod at an address, or nil.
func (all canaries) with(port string, pod netip.Addr) *canary {
	if i := slices.IndexFunc(all, func(c *canary) bool { return c.Percent > 0 && c.pool.find(port, pod) != nil }); i >= 0 {
		return all[i]
	}
	return nil
}
