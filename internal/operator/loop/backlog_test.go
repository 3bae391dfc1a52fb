package loop

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/internal/testing/property"
)

func TestABacklogLosesNoChangeAndKeepsTheQueueShort(t *testing.T) {
	request := rapid.Map(rapid.IntRange(0, 9), func(i int) reconcile.Request {
		return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: fmt.Sprint(i % 3), Name: fmt.Sprint(i)}}
	})
	property.Check(t, func(t *rapid.T) {
		b := backlog{limiter: newRolloutLimiter(0)}
		var running []func()
		q, stale, edited := workqueue.NewTyped[reconcile.Request](), sets.New[reconcile.Request](), sets.New[reconcile.Request]()
		defer q.ShutDown()
		begin := func(*rapid.T) {
			if q.Len() > 0 {
				req, _ := q.Get()
				end := b.begin(req)
				stale.Delete(req)
				edited.Delete(req)
				running = append(running, func() { end(); q.Done(req) })
			}
		}
		end := func(*rapid.T) {
			if len(running) > 0 {
				running[0]()
				running = running[1:]
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"begin": begin, "end": end,
			"a shared object changes": func(t *rapid.T) {
				concerned := rapid.SliceOf(request).Draw(t, "concerned")
				stale.Insert(concerned...)
				b.add(q, concerned)
			},
			"a resource is edited": func(t *rapid.T) {
				req := request.Draw(t, "edited")
				edited.Insert(req)
				q.Add(req)
			},
			"": func(t *rapid.T) { require.LessOrEqual(t, q.Len(), backlogWidth+edited.Len()) },
		})
		for q.Len()+len(running) > 0 {
			begin(t)
			end(t)
		}
		require.Empty(t, stale)
	})
}

func TestABacklogKeepsToItsRateAfterABurst(t *testing.T) {
	for name, c := range map[string]struct {
		perSecond uint
		size      int
		want      time.Duration
	}{
		"small":    {20, rolloutBurst, 0},
		"large":    {20, 3000, 145 * time.Second},
		"no limit": {0, 3000, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := backlog{limiter: newRolloutLimiter(c.perSecond)}
			q, requests := workqueue.NewTyped[reconcile.Request](), make([]reconcile.Request, c.size)
			defer q.ShutDown()
			for i := range requests {
				requests[i].Name = fmt.Sprint(i)
			}
			b.add(q, requests)
			start := time.Now()
			for range c.size {
				req, _ := q.Get()
				b.begin(req)()
				q.Done(req)
			}
			require.InDelta(t, c.want, time.Since(start), float64(c.want/100), name)
		})
	}
}
