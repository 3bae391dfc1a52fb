package autoscale

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const (
	day = 24 * 60 * 60
	// loadTime is in seconds, and cacheTokens is the size of one pod's KV cache.
	loadTime, cacheTokens, maxSequences = 180, 100_000, 256
	maxPods                             = 24
	tokensPerSecond                     = 30
)

// A job is one request. Its times are in seconds since midnight.
type job struct{ arrives, tokens, seconds, ends int }

// burstyDay has a daily wave from 0.5 to 5 requests a second, and 24 bursts that multiply it by 1.5 to 3 for
// 2 to 15 minutes. Prompts have about 2,000 tokens, and from half to twice that as the callers change by the hour.
func burstyDay(seed uint64) (jobs []job) {
	random := rand.New(rand.NewPCG(seed, 0))
	bursts := slices.Repeat([]float64{1}, day)
	for range 24 {
		start, factor := random.IntN(day), 1.5+1.5*random.Float64()
		for s, end := start, min(start+120+random.IntN(780), day); s < end; s++ {
			bursts[s] = max(bursts[s], factor)
		}
	}
	var prompt float64
	for s := range day {
		if s%3600 == 0 {
			prompt = 2000 * math.Exp2(2*random.Float64()-1)
		}
		rate := (2.75 - 2.25*math.Cos(2*math.Pi*float64(s)/day)) * bursts[s]
		for at := random.ExpFloat64() / rate; at < 1; at += random.ExpFloat64() / rate {
			output := 50 + int(550*random.ExpFloat64())
			jobs = append(jobs, job{arrives: s, tokens: min(int(prompt*random.ExpFloat64())+output, cacheTokens/4), seconds: output / tokensPerSecond})
		}
	}
	return jobs
}

type pod struct {
	readyAt, tokens int
	running         []job
}

// A fleet is simulated pods behind one queue. A pod that is scaled away finishes its requests, and costs until then.
type fleet struct {
	pods, leaving []*pod
	queue         []job
	waits         []int
	podSeconds    int
}

func (f *fleet) advance(now int) {
	for _, p := range slices.Concat(f.pods, f.leaving) {
		f.podSeconds++
		p.running = slices.DeleteFunc(p.running, func(j job) bool {
			if j.ends <= now {
				p.tokens -= j.tokens
			}
			return j.ends <= now
		})
	}
	f.leaving = slices.DeleteFunc(f.leaving, func(p *pod) bool { return len(p.running) == 0 })
	for ready := f.ready(now); len(f.queue) > 0; f.queue = f.queue[1:] {
		j, p := f.queue[0], slices.MinFunc(ready, func(a, b *pod) int { return a.tokens - b.tokens })
		if p.tokens+j.tokens > cacheTokens || len(p.running) == maxSequences {
			break
		}
		j.ends = now + j.seconds
		p.tokens, p.running, f.waits = p.tokens+j.tokens, append(p.running, j), append(f.waits, now-j.arrives)
	}
}

func (f *fleet) ready(now int) []*pod {
	return slices.DeleteFunc(slices.Clone(f.pods), func(p *pod) bool { return p.readyAt > now })
}

// scale takes the newest pods away first, as a ReplicaSet does.
func (f *fleet) scale(now, count int) {
	for count = min(max(count, 1), maxPods); len(f.pods) < count; {
		f.pods = append(f.pods, &pod{readyAt: now + loadTime})
	}
	f.pods, f.leaving = f.pods[:count], append(f.leaving, f.pods[count:]...)
}

// A scaler returns the count for a fleet, once a second.
type scaler func(now int, f *fleet) int

func byQueue() scaler {
	var q Queue
	return func(now int, f *fleet) int {
		if now%int(QueueInterval.Seconds()) != 0 {
			return len(f.pods)
		}
		seen := Fleet{Replicas: int32(len(f.pods)), Queued: len(f.queue)}
		for _, p := range f.ready(now) {
			seen.Engines = append(seen.Engines, EngineLoad{Running: len(p.running), CacheUse: float64(p.tokens) / cacheTokens})
		}
		return int(q.Observe(time.Unix(int64(now), 0), seen))
	}
}

func byConcurrency(perPod int32, delay time.Duration) func() scaler {
	return func() scaler {
		var r Requests
		return func(now int, f *fleet) int {
			load := len(f.queue)
			for _, p := range slices.Concat(f.pods, f.leaving) {
				load += len(p.running)
			}
			return int(r.Observe(time.Unix(int64(now), 0), float64(load), perPod, delay))
		}
	}
}

func fixed(count int) func() scaler {
	return func() scaler { return func(int, *fleet) int { return count } }
}

// A cost has waits in seconds, and the hours of pods with one GPU each.
type cost struct{ meanWait, p99Wait, gpuHours float64 }

func play(jobs []job, count scaler) cost {
	f := &fleet{pods: []*pod{{}}}
	for now := range day {
		for ; len(jobs) > 0 && jobs[0].arrives == now; jobs = jobs[1:] {
			f.queue = append(f.queue, jobs[0])
		}
		f.advance(now)
		f.scale(now, count(now, f))
	}
	for _, j := range f.queue {
		f.waits = append(f.waits, day-j.arrives)
	}
	var sum int
	for _, wait := range f.waits {
		sum += wait
	}
	slices.Sort(f.waits)
	return cost{float64(sum) / float64(len(f.waits)), float64(f.waits[len(f.waits)*99/100]), float64(f.podSeconds) / 3600}
}

// BenchmarkBurstyDay reports the means over ten days. The defaults were chosen on the days with seeds below 200.
// A pod holds about 34 average requests, and 24 is the customary 70% of that.
func BenchmarkBurstyDay(b *testing.B) {
	const days = 10
	for _, c := range []struct {
		name      string
		newScaler func() scaler
	}{
		{"queue", byQueue},
		{"concurrency 24", byConcurrency(24, time.Minute)},
		{"concurrency 24, kept for 5m", byConcurrency(24, 5*time.Minute)},
		{"4 pods", fixed(4)},
		{"8 pods", fixed(8)},
	} {
		b.Run(c.name, func(b *testing.B) {
			var sum cost
			for b.Loop() {
				sum = cost{}
				for seed := range uint64(days) {
					one := play(burstyDay(200+seed), c.newScaler())
					sum = cost{sum.meanWait + one.meanWait, sum.p99Wait + one.p99Wait, sum.gpuHours + one.gpuHours}
				}
			}
			b.ReportMetric(sum.meanWait/days, "s-mean-wait")
			b.ReportMetric(sum.p99Wait/days, "s-p99-wait")
			b.ReportMetric(sum.gpuHours/days, "GPU-hours")
		})
	}
}
