package backend

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// virtualServices gives a Knative service its own names through Istio. Without Istio, the names of
// its entry component stand in.
type virtualServices struct{}

func (virtualServices) Reconcile(ctx context.Context, s Scope, resolved *render.Resolved, running Components) (Routing, error) {
	entry := running[resolved.Entry().Type]
	_, entryHost, published := strings.Cut(entry.Workload.Status.URL, "://")
	if !published {
		return Routing{State: conditions.Pending(workload.ReasonStarting, "waiting for Knative to publish an address")}, nil
	}
	routing := Routing{State: conditions.True("", ""), URL: resolved.URL(entryHost), Address: entry.Endpoint.URL}
	if resolved.Settings.Ingress.DisableIstioVirtualHost {
		return routing, nil
	}
	if err := s.Require(ctx, &thirdparty.VirtualService{}); optionalkinds.IsMissing(err) {
		routing.State = conditions.True(optionalkinds.ReasonMissing, "Knative's own address is used, since the cluster does not serve Istio's VirtualService")
		return routing, nil
	} else if err != nil {
		return routing, err
	}

	var domains map[string]string
	var err error
	if len(resolved.Settings.Ingress.AdditionalDomains) > 0 {
		if domains, err = knativeSettings(ctx, s, resolved, "config-domain"); err != nil {
			return routing, err
		}
	}
	hosts, err := resolved.KnativeHosts(entryHost, slices.Collect(maps.Keys(domains)))
	if err != nil {
		return routing, err
	}
	if _, err := apply.Child(ctx, s.Writer, resolved.ExternalName()); err != nil {
		return routing, err
	}
	if _, err := apply.Child(ctx, s.Writer, resolved.VirtualService(hosts)); err != nil {
		return routing, err
	}

	switch routing.Address = "http://" + resolved.ClusterHost(resolved.Service.Name); {
	case hosts.Path != "":
		routing.URL = resolved.URL(resolved.Settings.Ingress.Domain + hosts.Path)
	case len(hosts.Service) > 0:
		routing.URL = resolved.URL(hosts.Service[0])
	default:
		routing.URL = routing.Address
	}
	return routing, nil
}
