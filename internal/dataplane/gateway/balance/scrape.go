package balance

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// How often an engine is asked for its metrics: while requests wait for it, while it is in use, and if it has had none.
const scrapeBusy, scrapeInUse, scrapeSilent = 100 * time.Millisecond, 500 * time.Millisecond, 10 * time.Second

const (
	scrapeTimeout = 2 * time.Second
	maxMetrics    = 4 << 20
)

type figure int

const (
	waiting figure = iota + 1
	running
	cacheUse
)

var engineMetrics = map[string]figure{
	"vllm:num_requests_waiting": waiting, "vllm:num_requests_running": running, "vllm:kv_cache_usage_perc": cacheUse, "vllm:gpu_cache_usage_perc": cacheUse,
	"sglang:num_queue_reqs": waiting, "sglang:num_running_reqs": running, "sglang:token_usage": cacheUse,
	"llamacpp:requests_deferred": waiting, "llamacpp:requests_processing": running,
}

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
			go s.scrape(ctx, pod, pod.inFlight)
		}
	}
}

func (s *Service) scrape(ctx context.Context, pod *Pod, inFlight int) {
	report, err := readMetrics(ctx, pod)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch pod.scraping = false; {
	case err == nil:
		pod.learn(report, inFlight)
	case errors.Is(err, errNoMetrics) || pod.last.at.IsZero(): // An engine that has answered before is only busy.
		pod.limit, pod.silent = s.opts.MaxPerPod, true
	}
	s.dispatch(time.Now())
}

var errNoMetrics = errors.New("the server reports no queue")

func readMetrics(ctx context.Context, pod *Pod) (engineReport, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, pod.URL+"/metrics", nil)
	if err != nil {
		return engineReport{}, err
	}
	resp, err := pod.Transport.RoundTrip(req)
	if err != nil {
		return engineReport{}, err
	}
	defer resp.Body.Close()
	return parseMetrics(io.LimitReader(resp.Body, maxMetrics))
}

// parseMetrics picks a few lines from a page of thousands, which a full parser would build objects for.
// An engine has a series for each of its ranks.
func parseMetrics(page io.Reader) (r engineReport, _ error) {
	lines, hasQueue := bufio.NewScanner(page), false
	for lines.Scan() {
		line := lines.Bytes()
		end := max(bytes.IndexAny(line, "{ "), 0)
		kind := engineMetrics[string(line[:end])]
		if kind == 0 {
			continue
		}
		text, _, _ := strings.Cut(strings.TrimSpace(string(line[max(end, bytes.LastIndexByte(line, '}')+1):])), " ")
		value, err := strconv.ParseFloat(text, 64)
		switch {
		case err != nil || math.IsNaN(value) || value < 0 || value > 1e6:
		case kind == waiting:
			r.waiting, hasQueue = r.waiting+int(value), true
		case kind == running:
			r.running += int(value)
		default:
			r.cacheUse = max(r.cacheUse, value)
		}
	}
	if r.at = time.Now(); !hasQueue {
		return r, cmp.Or(lines.Err(), errNoMetrics)
	}
	return r, lines.Err()
}
