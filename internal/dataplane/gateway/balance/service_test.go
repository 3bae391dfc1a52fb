package balance

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/contract/enginemetrics"
	"github.com/berth-serving/berth/internal/testing/property"
)

func addresses(first, count int) (all []netip.AddrPort) {
	for i := range count {
		all = append(all, netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(first + i)}), 8000))
	}
	return all
}

func service(perPod, queued int, revisions ...Revision) *Service {
	s := NewService(Options{MaxPerPod: perPod, MaxQueued: queued, QueueTimeout: time.Minute}, nil)
	s.Update(revisions)
	return s
}

// turn returns a prompt of a conversation. All have the same long system prompt.
func turn(conversation, number int) Prompt {
	opening := strings.Repeat("system ", 300) + fmt.Sprint("question ", conversation)
	return NewPrompt("salt", []string{opening, strings.Repeat(" more words", 40*number)}, len(opening))
}

func acquire(t *testing.T, s *Service, prompt Prompt) *Lease {
	l, err := s.Acquire(t.Context(), "a", prompt)
	require.NoError(t, err)
	return l
}

func TestAConversationStaysOnItsPodAndConversationsSpread(t *testing.T) {
	s := service(100, 0, Revision{Percent: 100, Pods: addresses(1, 4)})
	homes, perPod := map[int]*Pod{}, map[*Pod]int{}
	for number := range 5 {
		for conversation := range 40 {
			l := acquire(t, s, turn(conversation, number))
			if l.Release(false); number == 0 {
				homes[conversation] = l.Pod
				perPod[l.Pod]++
			}
			assert.Same(t, homes[conversation], l.Pod)
		}
	}
	assert.Len(t, perPod, 4)
	assert.LessOrEqual(t, slices.Max(slices.Collect(maps.Values(perPod))), 12)
}

func TestAConversationStaysOnItsPodThroughAnotherReplica(t *testing.T) {
	a, b := service(100, 0, Revision{Percent: 100, Pods: addresses(1, 4)}), service(100, 0, Revision{Percent: 100, Pods: addresses(1, 4)})
	var homes []netip.AddrPort
	for conversation := range 20 { // These all run at once, so load decides where they go.
		homes = append(homes, acquire(t, a, turn(conversation, 0)).Pod.Address)
	}
	b.Hear(a.TakePlacements())
	assert.Empty(t, a.TakePlacements())
	for conversation, home := range homes {
		assert.Equal(t, home, acquire(t, b, turn(conversation, 1)).Pod.Address)
	}
}

func TestNoPodGoesFarPastTheMeanLoad(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		count := rapid.IntRange(1, 8).Draw(rt, "pods")
		s := service(100, 0, Revision{Percent: 100, Pods: addresses(1, count)})
		for total, conversation := range rapid.SliceOfN(rapid.IntRange(0, 2), 1, firstLimit).Draw(rt, "requests") {
			pod := acquire(t, s, turn(conversation, total)).Pod
			require.LessOrEqual(rt, pod.inFlight, loadSlack+max(2, int(math.Ceil(1.25*float64(total+1)/float64(count)))))
		}
	})
}

func TestPrefixesMatchOnlyUnderOneSeedHoweverTheyAreCut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.StringN(1, 20, -1).Draw(t, "text"), rapid.IntRange(1, 500).Draw(t, "times"))
		cut, opening := rapid.IntRange(0, len(text)).Draw(t, "cut"), rapid.IntRange(1, len(text)).Draw(t, "opening")
		whole := NewPrompt("a", []string{text}, opening)
		require.Equal(t, whole, NewPrompt("a", []string{text[:cut], text[cut:]}, opening))
		var table prefixTable
		table.add(whole.hashes, tableSize)
		require.Equal(t, len(whole.hashes), table.match(whole, 0))
		require.Zero(t, table.match(NewPrompt("b", []string{text}, opening), 0))
	})
}

func TestACanaryGetsItsShareAndNoMore(t *testing.T) {
	share := func(canary []netip.AddrPort) (n int) {
		s := service(100, 0, Revision{Percent: 70, Pods: addresses(1, 1)}, Revision{Percent: 30, Pods: canary})
		for range 100 {
			l := acquire(t, s, turn(0, 0))
			if l.Release(false); slices.Contains(canary, l.Pod.Address) {
				n++
			}
		}
		return n
	}
	assert.Equal(t, 30, share(addresses(10, 3)))
	assert.Zero(t, share(nil), "the stable pods take its requests")
}

// enqueue returns requests that wait, one for each letter, which names its namespace.
func enqueue(t *testing.T, s *Service, namespaces string) (all []*Lease) {
	for _, namespace := range namespaces {
		all = append(all, &Lease{service: s, namespace: string(namespace)})
		require.True(t, s.enter(all[len(all)-1]))
	}
	return all
}

func TestNamespacesTakeTurnsWhileAllPodsAreBusy(t *testing.T) {
	s := service(1, 100, Revision{Percent: 100, Pods: addresses(1, 1)})
	running := acquire(t, s, Prompt{})
	waiting, order := enqueue(t, s, "aaaaaabb"), ""
	for len(waiting) > 0 {
		running.Release(false)
		i := slices.IndexFunc(waiting, func(l *Lease) bool { return l.Pod != nil })
		running, order = waiting[i], order+waiting[i].namespace
		waiting = slices.Delete(waiting, i, i+1)
	}
	assert.Contains(t, []string{"ababaaaa", "babaaaaa"}, order)
}

func TestAFullQueueRefusesTheLongestLine(t *testing.T) {
	s := service(1, 3, Revision{Percent: 100, Pods: addresses(1, 1)})
	acquire(t, s, Prompt{})
	var refused []bool
	for _, l := range enqueue(t, s, "aaab") {
		refused = append(refused, l.refused)
	}
	assert.Equal(t, []bool{false, false, true, false}, refused)
	_, err := s.Acquire(t.Context(), "a", Prompt{})
	assert.ErrorIs(t, err, ErrQueueFull)
}

func TestARequestWaitsForAPodButNotForEver(t *testing.T) {
	s := service(1, 3, Revision{Percent: 100})
	waiting := enqueue(t, s, "a")[0]
	s.Update([]Revision{{Percent: 100, Pods: addresses(1, 1)}})
	require.NotNil(t, waiting.Pod)

	s.opts.QueueTimeout = time.Nanosecond
	_, err := s.Acquire(t.Context(), "a", Prompt{})
	assert.ErrorIs(t, err, ErrBusy)
	waiting.Release(false)
	s.Update([]Revision{{Percent: 100}})
	_, err = s.Acquire(t.Context(), "a", Prompt{})
	assert.ErrorIs(t, err, ErrNoPod)
	assert.Zero(t, s.queue.length)
}

func TestAPodsLimitFollowsItsEnginesQueue(t *testing.T) {
	report := func(page string) engineReport {
		load, err := enginemetrics.Parse(strings.NewReader(page), nil)
		require.NoError(t, err)
		return engineReport{EngineLoad: load}
	}
	pod := &Pod{limit: firstLimit}
	pod.learn(report("# HELP vllm:num_requests_waiting x\nvllm:num_requests_waiting{engine=\"0\",model_name=\"a} 9\"} 0.0\n"+
		"vllm:num_requests_running{engine=\"0\"} 10.0\nvllm:num_requests_running{engine=\"1\"} 8.0 1700000000\nvllm:kv_cache_usage_perc 0.5\n"), 16)
	assert.Equal(t, []any{32, 2, 0.5}, []any{pod.limit, pod.last.others, pod.last.CacheUse})

	pod.learn(report("llamacpp:requests_processing 4\nllamacpp:requests_deferred 28\n"), 32)
	assert.Equal(t, 4+engineQueue, pod.limit)

	_, err := enginemetrics.Parse(strings.NewReader("404 page not found"), nil)
	assert.ErrorIs(t, err, enginemetrics.ErrNoQueue)
}
