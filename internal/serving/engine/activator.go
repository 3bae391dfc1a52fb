package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/settings"
)

// An activatorPlan says whether the activator is in the path of the workload's Service. Package
// activation describes the steps by which it gets there. The zero value leaves it out.
type activatorPlan struct {
	observed ObservedActivator
	replicas activation.Addresses
	request  activation.Request
	// splits is true while two revisions run, or a named canary should get requests.
	splits bool

	// was is the Service's stored config, and config its next.
	was, config activation.ServiceConfig
	// An offered Service has a config. A diverted one also sends all its requests to the activator.
	wasOffered, offered, diverted bool
	// leaving keeps the activator in the path until the Service leads to a pod by itself.
	leaving bool
}

func (p *planner) planActivator() {
	if p.spec.Scaling.Activator == nil {
		return
	}
	a, live := &p.activator, &p.observed.Service
	a.observed, a.request = p.observed.Activator, *p.spec.Scaling.Activator
	a.replicas = activation.AddressesOf(a.observed.Replicas...)
	if p.isHeadless() {
		a.request.Obstacle = cmp.Or(a.request.Obstacle, activation.Headless)
	}
	// This lasts through the drain, so that the activator hears which pods remain before it leaves the path.
	a.splits = (p.canary.runs() && p.observed.Refusal == nil) || p.isDraining() ||
		slices.ContainsFunc(p.spec.Canary.Named, func(n Named) bool { return n.Percent > 0 })
	a.was, a.wasOffered = activation.ConfigOf(live, a.observed.Namespace)
	a.offered = (a.request.Scales() || a.splits) && a.request.Unmet(len(a.replicas.Ready()) > 0) == ""
	a.diverted = a.offered && a.wasOffered && slices.ContainsFunc(a.observed.Entries, func(entry discoveryv1.EndpointSlice) bool {
		return metav1.IsControlledBy(&entry, live) && a.isCurrent(entry)
	})
}

// isCurrent reports whether an entry leads to a pod of the activator.
func (a *activatorPlan) isCurrent(entry discoveryv1.EndpointSlice) bool {
	_, known := a.replicas[activation.EntryAddress(&entry)]
	return known
}

// scales reports whether the activator has a say in the replica count, and so must see all requests.
func (a *activatorPlan) scales() bool { return a.diverted && a.request.Scales() }

// ownsCount reports whether the workload must have no other autoscaler. That lasts until the pass
// after the one that takes the count from the activator.
func (a *activatorPlan) ownsCount() bool {
	return (a.diverted && a.request.Metric != "") || a.was.Scale.Metric != ""
}

// stoppedScaling reports whether the activator may have left the workload at zero, and will not wake it.
func (a *activatorPlan) stoppedScaling() bool { return a.wasOffered && !a.scales() }

// wakeTimeout returns the longest that a request may wait for the workload to wake, or zero.
func (a *activatorPlan) wakeTimeout() time.Duration {
	if !a.offered {
		return 0
	}
	var byDefault time.Duration
	for _, slice := range a.observed.Replicas {
		timeout, _ := activation.ParseTimeout(slice.Labels[activation.WakeTimeoutLabel])
		byDefault = max(byDefault, timeout)
	}
	return a.request.WakeTimeout(byDefault)
}

// offer puts the config on a Service, and diverts it if the activator is ready for that. Pods names the Service of the stable pods.
func (a *activatorPlan) offer(service *corev1.Service, pods string, branches []branch) {
	a.config.Installation, a.config.Pods = a.observed.Namespace, pods
	for _, b := range branches {
		if canary := (activation.Canary{Pods: b.service.Name, Percent: b.percent, Trial: b.trial}); b.named {
			a.config.Named = append(a.config.Named, canary)
		} else {
			a.config.Canary = canary
		}
	}
	if a.diverted {
		a.config.TargetPorts = a.targetActivator(service)
		// Without any selector, Kubernetes would leave the last pods in the Service for ever.
		service.Spec.Selector = labels.Merge(service.Spec.Selector, labels.Set{activation.Label: "diverted"})
	}
	config, _ := json.Marshal(a.config) // Strings and numbers always marshal.
	service.Labels = labels.Merge(service.Labels, labels.Set{activation.Label: activation.RoleFront})
	service.Annotations = labels.Merge(service.Annotations, labels.Set{activation.ConfigAnnotation: string(config)})
}

// targetActivator gives a diverted Service the activator's ports as its targets, and returns those
// that it had. Some proxies, such as F5's NGINX, use only the endpoints whose port is the target.
func (a *activatorPlan) targetActivator(s *corev1.Service) (replaced map[int32]intstr.IntOrString) {
	entry := activation.Oldest(slices.DeleteFunc(slices.Clone(a.observed.Entries), func(e discoveryv1.EndpointSlice) bool { return !a.isCurrent(e) }))
	// An activator that does not name its pod is too old to restore the targets when it is uninstalled.
	if len(entry.Endpoints) == 0 || entry.Endpoints[0].TargetRef == nil {
		return nil
	}
	numbers, replaced := activation.PortsOf(entry), map[int32]intstr.IntOrString{}
	s.Spec.Ports = slices.Clone(s.Spec.Ports) // The pods' Service shares this list.
	for i, port := range s.Spec.Ports {
		if number := numbers[port.Name]; number != 0 && port.Protocol == corev1.ProtocolTCP {
			replaced[port.Port], s.Spec.Ports[i].TargetPort = port.TargetPort, intstr.FromInt32(number)
		}
	}
	return replaced
}

// staleEntries returns the entries that should go, and that no replica of the activator will delete.
func (a *activatorPlan) staleEntries() (stale []client.Object) {
	for _, entry := range a.observed.Entries {
		if !a.diverted && !a.leaving && (!a.offered || !a.isCurrent(entry)) {
			stale = append(stale, &entry)
		}
	}
	return stale
}

// SettingsWithActivator returns the present settings with Installation.Activator and Gateway filled in, for admission's warnings.
func SettingsWithActivator(ctx context.Context, from client.Reader, store *settings.Store) (*settings.Settings, error) {
	shared, err := store.Get(ctx)
	if err != nil {
		return nil, err
	}
	cfg := *shared
	replicas, err := activation.Replicas(ctx, from, cfg.Installation.Namespace)
	gateways, gatewaysErr := activation.ReplicaSlices(ctx, from, cfg.Installation.Namespace, activation.RoleGateways)
	cfg.Installation.Activator, cfg.Installation.Gateway = len(replicas.Ready()) > 0, len(gateways) > 0
	return &cfg, cmp.Or(err, gatewaysErr)
}
