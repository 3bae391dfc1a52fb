package engine

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/workload"
)

// A candidate is the state of the canary's pods, in all the workloads that it spans.
type candidate struct {
	// parts has an entry for each of the planner's members.
	parts []candidatePart
	// ready is true if each part serves, and complete if each has all the pods that its share calls for.
	ready, complete bool
	// grew is true if it is taking over replicas one by one, and has just got the last one ready.
	grew bool
	// tradedShare is the percentage that matches the replicas which it has taken over.
	tradedShare int64
	// cause says what the part that is worst off waits for.
	cause string
	crash *podhealth.Fault

	// These describe the leader's part.
	wanted, readyPods int32
	pods              []corev1.Pod
	server            string
}

type candidatePart struct {
	objects Objects
	traded  int32
}

// examine renders the canary at the size for its present target, and looks at its pods.
func (p *planner) examine() (candidate, error) {
	found, target := candidate{ready: true, complete: true}, p.target()
	for _, m := range p.members() {
		if err := m.examinePart(&found, goal{target, p.record.Attempt.Share, p.isSampled()}); err != nil {
			return found, err
		}
		if m.observed.Refusal != nil {
			p.recheckAt(p.now.Add(refusalInterval))
		}
	}
	return found, nil
}

// A goal is the share that a canary is to have, beside the one that it has.
type goal struct {
	target, share int64
	// sampled is false while it may get no request at all.
	sampled bool
}

func (p *planner) examinePart(found *candidate, g goal) error {
	r, slot, isLeader := &p.record, p.otherSlot(), len(found.parts) == 0
	live := p.observed.Slots[slot].Workload
	replicas, final := p.candidateReplicas(workload.From(live), g)
	objects, err := p.spec.Renderer.Workload(slot, r.Candidate, &replicas, live)
	if err != nil {
		return err
	}
	w, pods := expected(live, objects.Workload, r.Candidate, replicas), podsOf(r.Candidate, p.podsIn(slot))
	if p.spec.Elects {
		w.ExpectOne()
	}
	summary, part, prefix := p.summarize(pods), candidatePart{objects: objects}, p.spec.Title+": "
	if isLeader {
		found.wanted, found.readyPods, found.pods, prefix = final, summary.Ready, pods, ""
		found.server = modelpod.Front(r.Candidate.Main().Spec.Containers).Name
	}
	if p.trades() {
		part.traded = replicas
		if found.grew = found.grew || (live != nil && replicas > workload.From(live).Wanted); isLeader {
			found.tradedShare = int64(100 * min(w.Available(), replicas) / p.spec.Scaling.Min)
		}
	}
	ready, cause := summary.Ready > 0 && w.Serves(), w.State(summary, "").Message
	if refusal := p.observed.Refusal; refusal != nil {
		ready, cause = false, refusal.Error()
	}
	found.add(part, ready, ready && w.IsRolledOut() && replicas == final, prefix+cause)
	if fault := summary.Fault; fault != nil && fault.Exit != nil && found.crash == nil {
		fault.Message = prefix + fault.Message
		found.crash = fault
	}
	return nil
}

func (c *candidate) add(part candidatePart, ready, complete bool, cause string) {
	if (c.ready && !ready) || (c.complete && !complete) {
		c.cause = cause
	}
	c.parts, c.ready, c.complete = append(c.parts, part), c.ready && ready, c.complete && complete
}

// trades reports whether the canary's replicas come out of the stable revision's.
func (p *planner) trades() bool {
	return p.spec.Canary.Rollout.TradeReplicas && !p.spec.Canary.Passive && p.spec.Scaling.By == Fixed && p.spec.Scaling.Min > 1
}

// candidateReplicas returns the number that the canary should have now, and in the end. Live may be nil.
//
// A canary that trades takes over one replica at a time, so that only one is ever missing. The stable
// revision keeps its last until the promotion.
func (p *planner) candidateReplicas(live *workload.Replicated, g goal) (now, final int32) {
	total := p.count(p.record.Slot).wanted
	if !p.trades() {
		if final = canaryReplicas(total, p.spec.Scaling.Max, g.target); g.target == 100 {
			final = p.wholeLoad(total, g.share)
		}
		return final, final
	}
	final = min(max(int32(math.Round(float64(total)*float64(g.target)/100)), 1), total-1)
	if now = 1; live != nil && g.sampled {
		now = max(live.Wanted, min(live.Available(), live.Wanted)+1)
	}
	return min(now, final), final
}

// wholeLoad returns the count for all requests. An autoscaler that looks at the stable pods has cut them to what a
// canary with that share leaves them. The activator counts the canary's requests too.
func (p *planner) wholeLoad(stable int32, share int64) int32 {
	s, stable := p.spec.Scaling, max(stable, 1)
	if s.By == Fixed || share >= 100 || (s.Activator != nil && s.Activator.Metric != "") {
		return stable
	}
	return int32(min(math.Round(float64(stable)*100/float64(100-share)), float64(max(stable, s.Max))))
}

// canaryReplicas returns the number of pods that gives each the load of a stable one.
func canaryReplicas(stable, most int32, percent int64) int32 {
	stable = max(stable, 1)
	even := math.Round(float64(stable) * float64(percent) / float64(max(100-percent, 1)))
	return int32(min(max(even, 1), float64(max(stable, most))))
}

// logSource returns the container whose log best explains a failure, or nil.
func (c candidate) logSource() *LogSource {
	if c.crash != nil {
		return &LogSource{Pod: c.crash.Pod, Container: c.crash.Container, Crashed: true}
	}
	i := slices.IndexFunc(c.pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	if i < 0 {
		return nil
	}
	return &LogSource{Pod: c.pods[i].Name, Container: c.server}
}
