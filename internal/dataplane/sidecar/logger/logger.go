// Package logger sends the bodies of requests and replies to a sink, and never makes a request wait for it.
package logger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/berth-serving/berth/internal/dataplane/httpbody"
	"github.com/berth-serving/berth/internal/storage"
)

const (
	// DefaultQueueBytes fits the sidecar's default memory request.
	DefaultQueueBytes = 64 << 20
	maxQueued         = 16384
	// eventOverhead is what an event costs the queue beyond its text.
	eventOverhead = 512
	sendTimeout   = 30 * time.Second
	// QueueShare is the least ratio of the memory budget to the queue's size. The queue is shortened to keep to it.
	QueueShare = 6
)

// Config describes the events and their sink.
type Config struct {
	URL                 string
	Requests, Responses bool
	Workers             int
	// QueueBytes bounds the events that have not been delivered. One event may take half of it.
	QueueBytes int64
	// Budget, if not nil, takes the place of the default one. The sink's part is set aside from it, so that a
	// slow sink keeps no request waiting.
	Budget *httpbody.Budget

	Source, Service, Namespace, Component, Endpoint string
	// Headers names the request headers to record, and Annotations are recorded as they are.
	Headers     []string
	Annotations map[string]string

	// AuthorityFile is trusted by HTTPS, if it exists.
	AuthorityFile string
	SkipVerify    bool

	Store StoreConfig
}

// StoreConfig is for a URL that names a blob store.
type StoreConfig struct {
	Path, Format string
	// MarshallerURL, if not empty, turns the records into an object in place of Format.
	MarshallerURL string
	// An object is written when it has BatchSize records, or BatchInterval, if set, after its first.
	BatchSize     int
	BatchInterval time.Duration
	Client        func() (*storage.Client, error)
}

// A sink delivers events. Only a blob store gets more than one at a time.
type sink interface {
	send(ctx context.Context, events []*event) error
}

// A Logger holds the queue of events.
type Logger struct {
	cfg  Config
	sink sink
	log  *zap.Logger
	// outcomes counts each event once.
	outcomes *prometheus.CounterVec

	abandon context.CancelFunc
	workers sync.WaitGroup
	batches chan []*event

	mu        sync.Mutex
	batchSize int
	open      []*event
	openBytes int64
	timer     *time.Timer
	// events and bytes count what is in open, in batches, or being sent.
	events int
	bytes  int64
	closed bool
}

// New starts a logger, which works until Close or the end of ctx.
func New(ctx context.Context, cfg Config, metrics prometheus.Registerer, log *zap.Logger) (_ *Logger, err error) {
	cfg.Budget = cmp.Or(cfg.Budget, httpbody.NewBudget(httpbody.DefaultBudget))
	if fitting := cfg.Budget.Size() / QueueShare; fitting < cfg.QueueBytes {
		log.Info("The container's memory limit shortens the queue of events", zap.Int64("bytes", fitting))
		cfg.QueueBytes = fitting
	}
	cfg.Budget.SetAside(cfg.QueueBytes)
	l := &Logger{cfg: cfg, log: log, batchSize: 1, batches: make(chan []*event, maxQueued)}
	if l.sink, err = newSink(ctx, cfg); err != nil {
		return nil, err
	}
	if _, stores := l.sink.(*storeSink); stores {
		l.batchSize = min(cfg.Store.BatchSize, maxQueued/2)
	}
	l.register(promauto.With(metrics))
	ctx, l.abandon = context.WithCancel(ctx)
	for range cfg.Workers {
		l.workers.Go(func() {
			for batch := range l.batches {
				l.deliver(ctx, batch)
			}
		})
	}
	return l, nil
}

func newSink(ctx context.Context, cfg Config) (sink, error) {
	u, err := url.Parse(strings.TrimSpace(cfg.URL))
	if err != nil || u.Host == "" {
		return nil, errors.New("--log-url is not a URL such as http://host/path or s3://bucket/prefix")
	}
	source, err := url.Parse(cfg.Source)
	if err != nil {
		return nil, fmt.Errorf("--source-uri: %w", err)
	}
	client, err := newClient(cfg)
	if err != nil {
		return nil, err
	}
	if u.Scheme == "http" || u.Scheme == "https" {
		return newHTTPSink(cfg, u, client), nil
	}
	return newStoreSink(ctx, cfg, u, source, client)
}

// The outcomes of an event.
const (
	sent      = "sent"
	failed    = "failed"
	queueFull = "dropped_queue_full"
	tooLarge  = "dropped_too_large"
	noMemory  = "dropped_no_memory"
)

func (l *Logger) register(metrics promauto.Factory) {
	l.outcomes = metrics.NewCounterVec(prometheus.CounterOpts{Name: "berth_logger_events_total", Help: "Events, by what became of them."}, []string{"outcome"})
	for _, outcome := range []string{sent, failed, queueFull, tooLarge, noMemory} {
		l.outcomes.WithLabelValues(outcome)
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_logger_queue_bytes", Help: "Size of the events that wait for the sink."}, func() float64 {
		l.mu.Lock()
		defer l.mu.Unlock()
		return float64(l.bytes)
	})
}

func (l *Logger) drop(outcome string) {
	l.outcomes.WithLabelValues(outcome).Inc()
	l.log.Warn("Dropped an event", zap.String("outcome", outcome))
}

// enqueue never blocks.
func (l *Logger) enqueue(e *event) {
	if !l.admit(e) {
		l.drop(queueFull)
	}
}

func (l *Logger) admit(e *event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.events == maxQueued || l.bytes+e.size() > l.cfg.QueueBytes {
		return false
	}
	l.events, l.bytes = l.events+1, l.bytes+e.size()
	l.open, l.openBytes = append(l.open, e), l.openBytes+e.size()
	// A batch that took the whole queue could never be completed.
	if len(l.open) >= l.batchSize || l.openBytes >= l.cfg.QueueBytes/4 {
		l.closeBatch()
	} else if len(l.open) == 1 && l.cfg.Store.BatchInterval > 0 {
		l.timer = time.AfterFunc(l.cfg.Store.BatchInterval, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.closeBatch()
		})
	}
	return true
}

// closeBatch is called with the lock held. The channel has room for every event.
func (l *Logger) closeBatch() {
	if l.timer != nil {
		l.timer.Stop()
	}
	if len(l.open) > 0 {
		l.batches <- l.open
		l.open, l.openBytes = nil, 0
	}
}

func (l *Logger) deliver(ctx context.Context, batch []*event) {
	outcome := sent
	if err := l.sink.send(ctx, batch); err != nil {
		outcome = failed
		l.log.Warn("Cannot deliver events", zap.Int("events", len(batch)), zap.Error(err))
	}
	l.mu.Lock()
	for _, e := range batch {
		l.events, l.bytes = l.events-1, l.bytes-e.size()
	}
	l.mu.Unlock()
	l.outcomes.WithLabelValues(outcome).Add(float64(len(batch)))
}

// StopBatching sends the open batch now, and from then on each event at once.
func (l *Logger) StopBatching() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batchSize = 1
	l.closeBatch()
}

// Close delivers what is queued, for at most timeout.
func (l *Logger) Close(timeout time.Duration) {
	l.mu.Lock()
	l.closeBatch()
	l.closed = true
	close(l.batches)
	l.mu.Unlock()
	defer time.AfterFunc(timeout, l.abandon).Stop()
	l.workers.Wait()
	l.abandon()
}
