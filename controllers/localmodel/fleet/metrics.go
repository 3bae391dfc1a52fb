package fleet

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

const metricPrefix = "berth_model_cache_"

func newCounter(name, help string, more ...string) *prometheus.CounterVec {
	return promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, append([]string{"namespace", "cache"}, more...))
}

func newGauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, labels)
}

var (
	cacheBytes = newGauge("bytes", "Bytes of a cache's copies, over all nodes and versions.", "namespace", "cache")
	nodeBytes  = newGauge("node_bytes", "Bytes of all copies on a node.", "node")

	hits            = newCounter("hits_total", "Pods that were scheduled on a node with a whole copy.")
	misses          = newCounter("misses_total", "Pods that were scheduled on a node without a whole copy.")
	downloadCount   = newCounter("downloads_total", "Attempts to download a copy that have ended.", "result")
	downloadedBytes = newCounter("downloaded_bytes_total", "Bytes of the copies that were completed, without the files that a refresh took from another version.")
	evictionCount   = newCounter("evictions_total", "Copies that were removed to make room for another.")
)

const (
	resultSucceeded = "succeeded"
	resultFailed    = "failed"
)

// A meter keeps the metrics by comparing each pass with the one before. The first pass counts nothing, since
// an earlier manager has counted what it finds.
type meter struct {
	pods   sets.Set[types.UID]
	copies map[copyOnNode]v1alpha1.LocalModelCopy
	caches sets.Set[client.ObjectKey]
	nodes  sets.Set[string]
}

func (m *meter) observe(s *snapshot) {
	now := meter{sets.New[types.UID](), map[copyOnNode]v1alpha1.LocalModelCopy{}, sets.New[client.ObjectKey](), sets.New[string]()}
	for _, c := range s.caches {
		now.caches.Insert(client.ObjectKeyFromObject(c))
		m.observeCache(c, now.copies)
	}
	for _, n := range s.nodes {
		if n.stored.UID != "" {
			now.nodes.Insert(n.Name)
			nodeBytes.WithLabelValues(n.Name).Set(bytesOn(n))
		}
	}
	for _, pod := range s.scheduled {
		if now.pods.Insert(pod.uid); m.pods != nil && !m.pods.Has(pod.uid) {
			countPod(pod)
		}
	}
	m.forget(now)
	*m = now
}

func bytesOn(n *node) (sum float64) {
	for _, c := range n.stored.Status.Copies {
		sum += float64(c.Bytes)
	}
	return sum
}

func countPod(pod scheduledPod) {
	counter, c := misses, pod.version.cache
	if slices.ContainsFunc(pod.node.placements, func(p *placement) bool { return p.version == pod.version && p.isWhole() }) {
		counter = hits
	}
	counter.WithLabelValues(c.GetNamespace(), c.GetName()).Inc()
}

// observeCache adds the cache's copies to seen. A folder that several caches share counts for the oldest.
func (m *meter) observeCache(c *cache, seen map[copyOnNode]v1alpha1.LocalModelCopy) {
	namespace, name := c.GetNamespace(), c.GetName()
	// A series that starts at 0 shows its first step to a rate.
	hits.WithLabelValues(namespace, name)
	misses.WithLabelValues(namespace, name)
	succeeded, failed := downloadCount.WithLabelValues(namespace, name, resultSucceeded), downloadCount.WithLabelValues(namespace, name, resultFailed)
	fetched, evicted := downloadedBytes.WithLabelValues(namespace, name), evictionCount.WithLabelValues(namespace, name)
	var bytes float64
	for _, v := range c.versions {
		for _, p := range v.placements {
			key := copyOnNode{p.node.Name, v.copy}
			before, held := m.copies[key]
			switch _, counted := seen[key]; {
			case counted:
				continue
			case p.size == nil:
				if held && !v.isObsolete() && p.plan != nil && p.plan.isRemoved() {
					evicted.Inc()
				}
				continue
			case before.Job != "" && p.reported.State == v1alpha1.ModelDownloaded:
				succeeded.Inc()
				fetched.Add(float64(max(p.reported.Bytes-p.reported.ReusedBytes, 0)))
			case held && p.reported.Failures > before.Failures:
				failed.Inc()
			}
			seen[key], bytes = p.reported, bytes+float64(p.reported.Bytes)
		}
	}
	cacheBytes.WithLabelValues(namespace, name).Set(bytes)
}

// forget drops the series of the caches and nodes that are gone.
func (m *meter) forget(now meter) {
	for key := range m.caches.Difference(now.caches) {
		for _, vector := range []*prometheus.MetricVec{
			cacheBytes.MetricVec, hits.MetricVec, misses.MetricVec, downloadCount.MetricVec, downloadedBytes.MetricVec, evictionCount.MetricVec,
		} {
			vector.DeletePartialMatch(prometheus.Labels{"namespace": key.Namespace, "cache": key.Name})
		}
	}
	for node := range m.nodes.Difference(now.nodes) {
		nodeBytes.DeleteLabelValues(node)
	}
}
