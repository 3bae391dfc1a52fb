package monitor

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/base/autoscale"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/enginemetrics"
	"github.com/berth-serving/berth/internal/contract/offer"
)

// parallelPods is how many engines of one workload are asked at once.
const parallelPods = 16

// A LoadWatch scales a workload on its engines' queues.
type LoadWatch struct {
	// Slot is where the pods run. What was seen of another slot's says nothing of them.
	Slot int
	// Pods are the base URLs of the ready ones. Metrics and TLS may be nil.
	Pods    []string
	Metrics *v1alpha2.EngineMetrics
	TLS     *offer.TLS
	// Service has no name if the gateway holds no requests for these pods.
	Service client.ObjectKey
	// Replicas is the present count, and Target is as in autoscale.Fleet.
	Replicas, Min, Max, Target int32
}

func (w LoadWatch) identity() string { return strconv.Itoa(w.Slot) }

// Load is the count that the engines' load calls for.
type Load struct {
	Slot int
	// Replicas is zero until they have been asked.
	Replicas int32
	// Fault says why no engine's load is known, or is empty.
	Fault string
}

type loadTask struct {
	proxies *proxies
	policy  autoscale.Queue
	last    Load
}

func (t *loadTask) Poll(ctx context.Context, w LoadWatch) (_ Load, wake bool, _ time.Duration) {
	fleet, err := readEngines(ctx, w)
	if w.Service.Name != "" {
		// The gateway lets only a few requests wait inside an engine, and holds the rest.
		reports, complete := t.proxies.reports(ctx, w.Service, activation.RoleGateways)
		for _, r := range reports {
			fleet.Queued += r.Queued
		}
		fleet.Silent = fleet.Silent || !complete
	}
	before := t.last
	t.last = Load{Slot: w.Slot, Replicas: min(max(t.policy.Observe(time.Now(), fleet), w.Min), w.Max)}
	switch {
	case len(fleet.Engines) > 0 || err == nil:
	case errors.Is(err, enginemetrics.ErrNoQueue):
		t.last.Fault = "the server's /metrics has no count of waiting requests; turn its metrics on, or choose another scaleMetric"
	default:
		t.last.Fault = "no pod's /metrics can be read; a NetworkPolicy on the pods must admit the manager"
	}
	return t.last, t.last.Fault != before.Fault || t.last.Replicas != w.Replicas, autoscale.QueueInterval
}

// readEngines also returns the error of one that did not answer.
func readEngines(ctx context.Context, w LoadWatch) (autoscale.Fleet, error) {
	transport, loads := newTransport(w.TLS.Config()), make([]*autoscale.EngineLoad, len(w.Pods))
	var calls errgroup.Group
	calls.SetLimit(parallelPods)
	for i, url := range w.Pods {
		calls.Go(func() error {
			load, err := enginemetrics.Read(ctx, transport, url, w.Metrics)
			if err == nil {
				loads[i] = &load
			}
			return err
		})
	}
	err := calls.Wait()
	fleet := autoscale.Fleet{Replicas: w.Replicas, Target: w.Target, Silent: err != nil}
	for _, load := range loads {
		if load != nil {
			fleet.Engines = append(fleet.Engines, *load)
		}
	}
	return fleet, err
}
