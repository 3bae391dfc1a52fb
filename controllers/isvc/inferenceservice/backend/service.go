package backend

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/apply"
)

// services puts a Service in front of a component.
type services struct{}

func (services) Reconcile(ctx context.Context, s Scope, c *render.Component, w Workload) (Endpoint, error) {
	r, desired := w.release, c.Service(&w.Revision.Template)
	if desired.Spec.ClusterIP = ""; isHeadless(c, &r.service) {
		desired.Spec.ClusterIP = corev1.ClusterIPNone
	}
	if live := r.service.Spec.Ports; len(live) > 0 && (r.kept != nil || mustWait(w, live[0].TargetPort, desired.Spec.Ports[0].TargetPort)) {
		desired.Spec.Ports = live
	}
	stable := activation.PodsService(desired, c.WorkloadName())
	var canary activation.Canary
	if r.canary != nil {
		pods := activation.PodsService(r.canary.service, c.Twin().WorkloadName())
		for _, service := range []*corev1.Service{stable, pods} {
			if _, err := apply.Child(ctx, s.Pass, service.DeepCopy()); err != nil {
				return Endpoint{}, err
			}
		}
		canary = activation.Canary{Pods: pods.Name, Percent: r.canary.share}
		if w.split.weighted {
			c.Split = &render.Split{Stable: stable, Canary: pods, Percent: r.canary.share}
		}
		if w.split.mixed {
			desired.Spec.Selector = c.BothRevisions()
		}
	}
	if err := r.note(desired); err != nil {
		return Endpoint{}, err
	}
	if err := w.front.Apply(ctx, desired, stable, canary); err != nil {
		return Endpoint{}, err
	}
	c.WakeTimeout = w.front.WakeTimeout()
	r.announce(s)
	return Endpoint{URL: c.ClusterURL(desired), Service: desired}, nil
}

// isHeadless follows the setting for a new Service only, since that cannot be changed later. Live may be empty.
func isHeadless(c *render.Component, live *corev1.Service) bool {
	if live.UID == "" {
		return bool(c.Plan.Settings.Service.Headless)
	}
	return live.Spec.ClusterIP == corev1.ClusterIPNone
}

// mustWait reports whether it is too early to move a Service from one port of its pods to another.
func mustWait(w Workload, from, to intstr.IntOrString) bool {
	switch {
	case from == to:
		return false
	case to == render.SidecarPort:
		// Every pod answers on the server's port, and only the new ones on the sidecar's.
		return w.Copies > w.Pods.Ready
	case from == render.SidecarPort:
		return false
	}
	// While only old pods serve, the server's old port is the one that answers.
	return w.Pods.Ready == 0 && w.Copies > 0
}
