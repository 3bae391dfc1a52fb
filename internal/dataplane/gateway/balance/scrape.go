package balance

import (
	"context"
	"errors"
	"time"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/contract/enginemetrics"
)

// How often an engine is asked for its metrics: while requests wait for it, while it is in use, and if it has had none.
const scrapeBusy, scrapeInUse, scrapeSilent = 100 * time.Millisecond, 500 * time.Millisecond, 10 * time.Second

// Tick asks the engines of a service that is in use for their metrics, and lets waiting requests try again. Call it often.
func (s *Service) Tick(ctx context.Context, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatch(now)
	for pod := range s.pods() {
		interval := scrapeInUse
		if pod.silent {
			interval = scrapeSilent
		} else if s.queue.length > 0 {
			interval = scrapeBusy
		}
		if len(s.queue.running) > 0 && !pod.scraping && now.Sub(pod.scraped) >= interval {
			pod.scraping, pod.scraped = true, now
			go s.scrape(ctx, pod, pod.inFlight, s.metrics)
		}
	}
}

func (s *Service) scrape(ctx context.Context, pod *Pod, inFlight int, names *v1alpha2.EngineMetrics) {
	load, err := enginemetrics.Read(ctx, pod.Transport, pod.URL, names)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch pod.scraping = false; {
	case err == nil:
		pod.learn(engineReport{at: time.Now(), EngineLoad: load}, inFlight)
	case errors.Is(err, enginemetrics.ErrNoQueue) || pod.last.at.IsZero(): // An engine that has answered before is only busy.
		pod.limit, pod.silent = s.opts.MaxPerPod, true
	}
	s.dispatch(time.Now())
}
