package engine

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/judge"
	"github.com/berth-serving/berth/internal/serving/monitor"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// watchCanary says what the monitor should find out about a canary that runs.
func (p *planner) watchCanary(found candidate) {
	r, rollout := &p.record, p.spec.Canary.Rollout
	stablePods := p.podsIn(r.Slot)
	if canary := p.serverURLs(p.otherSlot(), r.Candidate, found.pods); !p.isSampled() && found.ready && len(canary) > 0 {
		p.Watch.Samples = &monitor.SamplesWatch{
			ID: p.samplesID(), Samples: rollout.Samples, Canary: canary[0], Stable: cmp.Or(p.serverURLs(r.Slot, &r.Stable, stablePods)...), TLS: p.spec.Server.TLS,
		}
	}
	// The trial goes on while the canary is not ready, so that a pod which fails its probes now and then cannot shed its errors.
	trial := trialOf(r.Attempt)
	if trial == "" {
		return
	}
	if r.Attempt.Watched {
		p.canary.trial = trial
		p.Watch.Traffic = &monitor.TrafficWatch{Trial: trial, Service: p.serviceKey(), Latency: rollout.Latency, Needed: p.neededRequests(p.step())}
	}
	if server := p.observed.Prometheus; len(rollout.Queries) > 0 && server.URL != "" {
		scope := judge.Scope{Label: server.NamespaceLabel, Namespace: p.spec.Owner.Namespace}
		for _, m := range p.members() {
			scope.Canary, scope.Stable = append(scope.Canary, podNames(m.podsIn(m.otherSlot()))...), append(scope.Stable, podNames(m.podsIn(m.record.Slot))...)
		}
		p.Watch.Queries = &monitor.QueriesWatch{ID: p.queriesID(), Queries: rollout.Queries, Scope: scope, Server: server.Prometheus}
	}
}

// watchLoad has the monitor follow the engines of a workload that scales on their queues.
func (p *planner) watchLoad(w *workload.Replicated) {
	scaling, server, slot := p.spec.Scaling, p.spec.Server, p.record.Slot
	if scaling.By != Queue || w.Wanted == 0 {
		return
	}
	least, most := scaling.bounds()
	p.Watch.Load = &monitor.LoadWatch{
		Slot: slot, Pods: p.serverURLs(slot, &p.record.Stable, p.podsIn(slot)), Metrics: server.Metrics, TLS: server.TLS,
		Replicas: w.Wanted, Min: least, Max: most, Target: scaling.Target,
	}
	if p.spec.Offer != nil {
		p.Watch.Load.Service = p.serviceKey()
	}
	if fault := p.observed.Findings.Load.Fault; fault != "" {
		p.Status.Autoscaler = conditions.False("NoEngineMetrics", p.spec.Title+": "+fault)
	}
}

func (p *planner) serviceKey() client.ObjectKey {
	return client.ObjectKey{Namespace: p.spec.Owner.Namespace, Name: p.spec.Service}
}

// serverURLs returns the base URLs of those of a slot's pods that are ready for requests, in order.
func (p *planner) serverURLs(slot int, r *revision.Revision, pods []corev1.Pod) (urls []string) {
	server, scheme := p.spec.Server, "http://"
	if server.TLS != nil {
		scheme = "https://"
	}
	if server.Pods != nil {
		pods = Selected(pods, server.Pods)
	}
	if server.Port == 0 {
		server.Port = offer.PodsOf(p.spec.Renderer.Service(slot, r, &corev1.Service{}, pods)).Port.IntVal
	}
	for i, pod := range pods {
		if len(pod.Status.PodIPs) > 0 && podhealth.Summarize(pods[i:i+1]).Ready > 0 {
			urls = append(urls, scheme+net.JoinHostPort(pod.Status.PodIPs[0].IP, strconv.Itoa(int(server.Port))))
		}
	}
	slices.Sort(urls)
	return urls
}

func podNames(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}
