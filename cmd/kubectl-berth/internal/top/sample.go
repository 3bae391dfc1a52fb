// Package top measures the traffic of models. It reads the counters of their servers, the gateway and
// the activator through forwarded ports, so it needs no Prometheus.
package top

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/internal/contract/report"
)

const (
	parallelReads = 16
	readTimeout   = 5 * time.Second
	maxPage       = 16 << 20
)

// A vantage is the kind of pod that counted a request.
type vantage string

const (
	server    vantage = "server"
	activator vantage = "activator"
	gateway   vantage = "llm-gateway"
)

// A source is one pod's counters for one of a model's Services, or for itself if it is the server.
type source struct {
	vantage      vantage
	pod, service string
}

// A reading is a source's figures at one time.
type reading struct {
	figures figures
	at      time.Time
}

// A Sample is all counters at one time. Two of them give a Table.
type Sample struct {
	cluster *cluster.Cluster
	models  []*servedModel

	mu    sync.Mutex
	notes sets.Set[string]
}

// Take reads the counters of the models in a namespace, or in all. Home is where Berth is expected.
func Take(ctx context.Context, c *cluster.Cluster, namespace, home string) (*Sample, error) {
	models, err := listModels(ctx, c, namespace)
	if err != nil || len(models) == 0 {
		return &Sample{}, err
	}
	s := &Sample{cluster: c, models: models, notes: sets.New[string]()}
	own, err := c.ComponentPods(ctx, home)
	if apierrors.IsForbidden(err) {
		s.note("You may not read Berth's own pods, so these figures are only those of the models' servers.")
	} else if err != nil {
		return nil, err
	}
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i := range own {
		switch at := vantage(own[i].Labels[cluster.NameLabel]); {
		case (at != activator && at != gateway) || !cluster.IsReady(&own[i]):
		case own[i].Namespace != home: // A tenant can give its own pods these labels.
			s.note(fmt.Sprintf("The %s in namespace %s is not read. If it is Berth's, name that namespace with --berth-namespace.", at, own[i].Namespace))
		default:
			reads.Go(func() error { return s.readProxy(ctx, at, &own[i]) })
		}
	}
	for _, m := range models {
		for _, pod := range m.readyServers() {
			reads.Go(func() error { return s.readServer(ctx, m, pod) })
		}
	}
	if err := reads.Wait(); err != nil && ctx.Err() == nil {
		s.note("Some figures are missing: " + err.Error())
	}
	return s, ctx.Err()
}

func (s *Sample) readServer(ctx context.Context, m *servedModel, pod *corev1.Pod) error {
	port, url := m.metricsOf(pod)
	page, err := s.get(ctx, pod, port, url)
	if page == nil {
		return err
	}
	found, err := parseMetrics(page, m.offer.Metrics)
	if err != nil {
		return fmt.Errorf("the metrics of pod %s are not in Prometheus' format: %w", pod.Name, err)
	}
	s.record(m, source{vantage: server, pod: string(pod.UID)}, found)
	return nil
}

func (s *Sample) readProxy(ctx context.Context, at vantage, pod *corev1.Pod) error {
	page, err := s.get(ctx, pod, report.TotalsPort, "http://localhost"+report.TotalsPath)
	if page == nil {
		return err
	}
	var totals map[string]report.Totals
	if err := json.Unmarshal(page, &totals); err != nil {
		return fmt.Errorf("reading the counts of pod %s: %w", pod.Name, err)
	}
	for _, m := range s.models {
		for _, service := range m.services {
			if counted, has := totals[service]; has {
				s.record(m, source{at, string(pod.UID), service}, figuresOf(counted))
			}
		}
	}
	return nil
}

func (s *Sample) note(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes.Insert(text)
}

func (s *Sample) record(m *servedModel, from source, found figures) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.readings[from] = reading{found, time.Now()}
}

// get returns nil if the pod has no such page, as many servers have none.
func (s *Sample) get(ctx context.Context, pod *corev1.Pod, port int32, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.cluster.Transport(pod, port).RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("reading pod %s: %w", pod.Name, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, nil
	}
	page, err := io.ReadAll(io.LimitReader(resp.Body, maxPage))
	if err != nil {
		return nil, fmt.Errorf("reading pod %s: %w", pod.Name, err)
	}
	return page, nil
}
