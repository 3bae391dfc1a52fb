package limits

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/testing/property"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// noon is at the start of a minute.
var noon = time.Date(2026, time.March, 30, 12, 0, 0, 0, time.UTC)

// startValkey runs a real server on a socket of its own.
func startValkey(t *testing.T) (url string, stop func()) {
	socket := filepath.Join(t.TempDir(), "s")
	server := exec.CommandContext(t.Context(), filepath.Join(tool.Conda(t, "valkey", "valkey-server"), "bin", "valkey-server"), "--port", "0", "--unixsocket", socket, "--save", "")
	require.NoError(t, server.Start())
	stop = sync.OnceFunc(func() { _, _ = server.Process.Kill(), server.Wait() })
	t.Cleanup(stop)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.NoError(c, connect(t, "unix://"+socket).renew(t.Context(), noon)) })
	return "unix://" + socket, stop
}

func connect(t *testing.T, url string) *Valkey {
	v, err := NewValkey(url, "test")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, v.client.Close()) })
	return v
}

func subject(key string, kind Kind, limit int64) []Subject {
	s := Subject{Account: Account{"ns", key}, Bounds: None}
	s.Bounds[kind] = limit
	return []Subject{s}
}

func TestEachLimitRefusesUntilItsWaitIsOver(t *testing.T) {
	for kind, wait := range map[Kind]time.Duration{
		RequestsPerMinute: 80 * time.Second, TokensPerMinute: 80 * time.Second, TokensPerDay: 12 * time.Hour, TokensPerMonth: 36 * time.Hour,
	} {
		m, subjects := NewMemory(), subject("k", kind, 3)
		for range 3 {
			require.Nil(t, m.Admit(subjects, noon).Refusal, kind)
			m.End(subjects, 1, noon)
		}
		refusal := m.Admit(subjects, noon).Refusal
		require.NotNil(t, refusal, kind)
		assert.InDelta(t, wait.Seconds(), refusal.RetryAfter.Seconds(), 0.01, kind)
		assert.NotNil(t, m.Admit(subjects, noon.Add(wait-time.Second)).Refusal, kind)
		assert.Nil(t, m.Admit(subjects, noon.Add(refusal.RetryAfter)).Refusal, kind)
	}
}

func TestABudgetStartsFromItsReports(t *testing.T) {
	subjects := subject("k", TokensPerDay, 100)
	subjects[0].Day = 100
	assert.Equal(t, TokensPerDay, NewMemory().Admit(subjects, noon).Refusal.Kind)

	m, tomorrow := NewMemory(), noon.Add(12*time.Hour)
	m.Begin(subjects, tomorrow)
	m.Admit(subjects, tomorrow.Add(-time.Millisecond))
	assert.Nil(t, m.Admit(subject("k", TokensPerDay, 100), tomorrow).Refusal, "a late request brings no tokens into the new day")
}

func TestReplicasCountWhatTheyHearOfEachOther(t *testing.T) {
	a, b, one := NewMemory(), NewMemory(), subject("k", ConcurrentRequests, 1)
	require.Nil(t, a.Admit(one, noon).Refusal)
	b.Hear("a", a.TakeNews(noon), noon)
	assert.NotNil(t, b.Admit(one, noon).Refusal)

	a.End(one, 7, noon)
	b.Hear("a", a.TakeNews(noon), noon)
	assert.Empty(t, a.TakeNews(noon))
	assert.EqualValues(t, 3, b.Admit(subject("k", TokensPerDay, 10), noon).Remaining[TokensPerDay])

	a.Hear("b", b.TakeNews(noon), noon)
	a.TakeNews(noon.Add(time.Minute))
	assert.Nil(t, a.Admit(one, noon.Add(time.Minute)).Refusal, "a replica that has gone silent runs nothing")
}

func TestValkeyAndMemoryGiveTheSameVerdicts(t *testing.T) {
	url, _ := startValkey(t)
	v := connect(t, url)
	property.Check(t, func(rt *rapid.T) {
		require.NoError(rt, v.client.FlushAll(t.Context()).Err())
		m, now := NewMemory(), noon
		draw := func(key string) []Subject {
			return subject(key, Kind(rapid.IntRange(0, int(kinds)-1).Draw(rt, "kind")), rapid.Int64Range(0, 6).Draw(rt, "limit"))
		}
		subjects := append(draw(""), draw("k")...)
		subjects[0].Day, subjects[0].Month = 1, 2
		for i, step := range rapid.SliceOfN(rapid.SampledFrom([]time.Duration{0, time.Second, 25 * time.Second, 13 * time.Hour}), 1, 15).Draw(rt, "steps") {
			now = now.Add(step)
			got, err := v.admit(t.Context(), strconv.Itoa(i), subjects, now)
			require.NoError(rt, err)
			require.Equal(rt, m.Admit(subjects, now), got)
			if tokens := rapid.Int64Range(0, 3).Draw(rt, "tokens"); got.Refusal == nil {
				m.End(subjects, tokens, now)
				require.NoError(rt, v.end(t.Context(), strconv.Itoa(i), subjects, tokens, now))
			}
		}
	})
}

func TestValkeyIsExactAcrossReplicasAndForgetsALostOne(t *testing.T) {
	url, _ := startValkey(t)
	replicas, subjects := []*Valkey{connect(t, url), connect(t, url)}, subject("k", ConcurrentRequests, 10)
	var admitted atomic.Int32
	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() {
			if v, err := replicas[i%2].admit(t.Context(), strconv.Itoa(i), subjects, noon); assert.NoError(t, err) && v.Refusal == nil {
				admitted.Add(1)
			}
		})
	}
	calls.Wait()
	assert.EqualValues(t, 10, admitted.Load())

	require.NoError(t, replicas[0].renew(t.Context(), noon.Add(leaseTime/2)))
	renewed := len(replicas[0].running)
	v, err := replicas[1].admit(t.Context(), "late", subjects, noon.Add(leaseTime))
	require.NoError(t, err)
	assert.EqualValues(t, 10-renewed, v.Remaining[ConcurrentRequests])
}

func TestLimitsHoldWhileTheStoreIsDown(t *testing.T) {
	url, stop := startValkey(t)
	l, subjects := &Limiter{Memory: NewMemory(), Store: connect(t, url)}, subject("k", ConcurrentRequests, 2)
	refused := func() bool {
		_, v, err := l.Admit(t.Context(), subjects, noon)
		require.NoError(t, err)
		return v.Refusal != nil
	}
	assert.False(t, refused())
	stop()
	assert.Equal(t, []bool{false, true, true}, []bool{refused(), refused(), l.StoreDown()})

	l.Strict = true
	_, _, err := l.Admit(t.Context(), subjects, noon)
	assert.ErrorIs(t, err, ErrStoreDown)
	_, _, err = l.Admit(t.Context(), subject("free", TokensPerDay, Unlimited), noon)
	assert.NoError(t, err)
}

func TestABadURLIsNotRepeated(t *testing.T) {
	_, err := NewValkey("redis://user:hunter2@host:port", "test")
	require.ErrorContains(t, err, "must be redis://")
	assert.NotContains(t, err.Error(), "hunter2")
}
