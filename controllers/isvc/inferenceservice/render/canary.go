package render

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/berth-serving/berth/internal/base/names"
)

// WorkloadName is the name of the component's Deployment or Rollout. A promoted canary keeps its
// pods, and so its Deployment, which is why a component has two names that take turns.
func (c *Component) WorkloadName() string {
	if c.Alternate {
		return names.Label(c.Meta.Name, "-alt")
	}
	return c.Meta.Name
}

// Twin returns the component under its other name.
func (c *Component) Twin() *Component {
	twin := *c
	twin.Alternate = !c.Alternate
	return &twin
}

// RevisionName is what status calls a revision of the component.
func (c *Component) RevisionName(r Revision) string {
	if r.IsInherited() {
		return names.Label(c.Meta.Name, "-kserve")
	}
	return names.Label(c.Meta.Name, "-"+r.ID()[:8])
}

// BothRevisions selects the component's pods under either name.
func (c *Component) BothRevisions() map[string]string { return c.identity() }

// CanaryReplicas returns the number of pods that gives each the load of a stable one. With all the
// traffic ahead of it, the canary needs as many as the stable revision has.
func (c *Component) CanaryReplicas(stable int32, percent int64) int32 {
	if stable = max(stable, 1); percent >= 100 {
		return stable
	}
	even := math.Round(float64(stable) * float64(percent) / float64(100-percent))
	return int32(min(max(even, 1), float64(max(stable, c.MaxReplicas))))
}

// ShareByPods returns the percentage that a Service gives a canary. It treats all pods alike, so
// it can only select the canary's or not. It does if that comes nearer to the wanted percentage.
func ShareByPods(stable, canary int32, wanted int64) int64 {
	if stable == 0 || canary == 0 {
		return 0
	}
	share := max(int64(math.Round(100*float64(canary)/float64(stable+canary))), 1)
	if share >= 2*wanted {
		return 0
	}
	return share
}

// A Split divides a component's requests between two Services.
type Split struct {
	Stable, Canary *corev1.Service
	// Percent is the canary's.
	Percent int64
}

// backends leads to the component's Service, or with a split to both of that one's.
func (c *Component) backends(port int32) []gatewayv1.HTTPBackendRef {
	to := func(service string, weight *int32) gatewayv1.HTTPBackendRef {
		return gatewayv1.HTTPBackendRef{BackendRef: gatewayv1.BackendRef{Weight: weight, BackendObjectReference: gatewayv1.BackendObjectReference{
			Name: gatewayv1.ObjectName(service), Namespace: new(gatewayv1.Namespace(c.Meta.Namespace)), Port: &port,
		}}}
	}
	split := c.Split
	if split == nil || !slices.ContainsFunc(split.Canary.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port }) {
		return []gatewayv1.HTTPBackendRef{to(c.Meta.Name, nil)}
	}
	return []gatewayv1.HTTPBackendRef{to(split.Stable.Name, new(int32(100-split.Percent))), to(split.Canary.Name, new(int32(split.Percent)))}
}
