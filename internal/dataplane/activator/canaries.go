package activator

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/berth-serving/berth/internal/contract/activation"
)

// maxCanaries bounds the work for each request. A tenant can write any config on a Service.
const maxCanaries = 16

// A canary is the pods that take a share of a Service's requests.
type canary struct {
	activation.Canary
	pool pool
	// credit grows by the percentage with each request, and a request costs 100.
	credit int64
}

// canaries are those of one Service.
type canaries []*canary

func canariesOf(config activation.ServiceConfig) []activation.Canary {
	all := config.Canaries()
	return all[:min(len(all), maxCanaries)]
}

// next keeps the credit and the connections of the canaries that stay. Pods has the EndpointSlices of each.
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
func (all canaries) choose() (chosen *canary) {
	for _, c := range all {
		if c.Percent <= 0 {
			c.credit = 0
		} else if c.credit += min(c.Percent, 100); c.credit >= 100 && (chosen == nil || c.credit > chosen.credit) {
			chosen = c
		}
	}
	if chosen != nil {
		chosen.credit -= 100
	}
	return chosen
}
