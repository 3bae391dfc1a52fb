package loop

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/internal/testing/property"
)

func requestIn(namespace string, i int) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: fmt.Sprint(i)}}
}

func TestANamespaceLeavesWorkersForOthersAndLosesNoRequest(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		defer q.ShutDown()
		w := &workerShares{workers: rapid.IntRange(1, 8).Draw(t, "workers"), queue: q, namespaces: map[string]*namespaceShare{}}
		var running []reconcile.Request
		stale := sets.New[reconcile.Request]()
		runningIn := func(namespace string) int {
			return len(slices.DeleteFunc(slices.Clone(running), func(r reconcile.Request) bool { return r.Namespace != namespace }))
		}
		begin := func(t *rapid.T) {
			if q.Len() == 0 || len(running) == w.workers {
				return
			}
			req, _ := q.Get()
			if !w.begin(req) {
				require.NotZero(t, runningIn(req.Namespace), "a namespace with no pass running never waits")
				q.Done(req)
				return
			}
			stale.Delete(req)
			running = append(running, req)
			require.LessOrEqual(t, runningIn(req.Namespace), (w.workers+1)/2)
		}
		end := func(*rapid.T) {
			if len(running) > 0 {
				w.end(running[0].Namespace)
				q.Done(running[0])
				running = running[1:]
			}
		}
		t.Repeat(map[string]func(*rapid.T){"begin": begin, "begin again": begin, "end": end, "edit": func(t *rapid.T) {
			for range rapid.IntRange(1, 6).Draw(t, "count") {
				req := requestIn(rapid.SampledFrom([]string{"a", "a", "a", "b"}).Draw(t, "namespace"), rapid.IntRange(0, 12).Draw(t, "name"))
				stale.Insert(req)
				q.Add(req)
			}
		}})
		for q.Len()+len(running) > 0 {
			begin(t)
			end(t)
		}
		require.Empty(t, stale)
		require.Empty(t, w.namespaces)
	})
}

func TestNamespacesTakeTurnsInABacklog(t *testing.T) {
	b := backlog{limiter: newRolloutLimiter(0)}
	q := workqueue.NewTyped[reconcile.Request]()
	defer q.ShutDown()
	for i := range rolloutBurst {
		b.add(q, []reconcile.Request{requestIn("busy", i)})
	}
	b.add(q, []reconcile.Request{requestIn("quiet", 0)})
	var order []string
	for range backlogWidth + 2 {
		req, _ := q.Get()
		b.begin(req)()
		q.Done(req)
		order = append(order, req.Namespace)
	}
	assert.Contains(t, order, "quiet")
}
