package balance

import (
	"cmp"
	"math"
	"time"

	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

const (
	// maxLoad bounds a pod's present requests, as a multiple of the mean.
	maxLoad = 1.25
	// loadSlack is requests beyond that for a conversation that it has begun, which another pod would compute anew.
	loadSlack = 4
	// These two bound its share of the recent ones, for a conversation that it has begun and for any
	// other. The second is lower, to leave room for the first.
	maxShare, maxNewShare = 1.2, 1.05
	// shareSlack and newShareSlack are requests beyond that, since small counts are uneven by chance.
	shareSlack, newShareSlack = 8, 2
	// shareWindow is about how many requests of each pod count as recent.
	shareWindow = 256
	// fullCache is the use of its KV cache from which a pod is spared new conversations.
	fullCache = 0.9
)

// A pool is the pods of one revision.
type pool struct {
	turn      reverseproxy.Turn
	pods      []*Pod
	tableSize int
}

func (p *pool) meanRecent() (sum float64) {
	for _, pod := range p.pods {
		sum += pod.recent
	}
	return sum / float64(max(len(p.pods), 1))
}

// choose returns the pod that has most of a prompt in its cache, of those within the bounds on
// load. Of equals it takes the one that every replica of the gateway would. It is nil if all are busy.
func (p *pool) choose(prompt Prompt, now time.Time) *Pod {
	total, recent, conversation := 1, p.meanRecent(), prompt.conversation()
	for _, pod := range p.pods {
		total += pod.load(now)
	}
	loadBound := max(int(math.Ceil(maxLoad*float64(total)/float64(max(len(p.pods), 1)))), 2)

	var best, idlest *Pod
	var bestMatch int
	for _, pod := range p.pods {
		if !pod.hasRoom(now) {
			continue
		}
		if idlest == nil || pod.load(now) < idlest.load(now) {
			idlest = pod
		}
		if pod.load(now) >= loadBound+loadSlack || pod.recent > maxShare*recent+shareSlack {
			continue
		}
		match := pod.prefixes.match(prompt, bestMatch)
		if match <= prompt.opening && (pod.load(now) >= loadBound || pod.recent > maxNewShare*recent+newShareSlack || pod.report(now).CacheUse >= fullCache) {
			continue
		}
		if best == nil || match > bestMatch || (match == bestMatch && pod.rank(conversation) > best.rank(conversation)) {
			best, bestMatch = pod, match
		}
	}
	return cmp.Or(best, idlest)
}

// note records that a pod gets a prompt with the given hashes, and returns those that are new to it.
func (p *pool) note(pod *Pod, hashes []uint64) []uint64 {
	if pod.recent++; pod.recent > 2*shareWindow {
		for _, each := range p.pods {
			each.recent /= 2
		}
	}
	return pod.prefixes.add(hashes, p.tableSize)
}
