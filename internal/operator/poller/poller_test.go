package poller

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A counter counts its polls, and hangs if its input is true.
type counter struct{ polls int }

func (c *counter) Poll(ctx context.Context, hangs bool) (int, bool, time.Duration) {
	if hangs {
		<-ctx.Done()
	}
	c.polls++
	return c.polls, true, time.Hour
}

func started(t *testing.T) (*Poller[bool, int], Queue) {
	p, queue := &Poller[bool, int]{}, workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	t.Cleanup(queue.ShutDown)
	require.NoError(t, p.Starter(func() Task[bool, int] { return &counter{} })(t.Context(), queue))
	return p, queue
}

func TestATaskKeepsItsStateUntilItsIdentityChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, queue := started(t)
		owner := client.ObjectKey{Namespace: "a", Name: "m"}
		after := func(act func()) int {
			act()
			synctest.Wait()
			return p.Latest(owner, "task")
		}
		assert.Equal(t, 1, after(func() { p.Keep(owner, "task", "first", false) }))
		assert.Equal(t, 1, queue.Len())
		assert.Equal(t, 1, after(func() { p.Keep(owner, "task", "first", false) }))
		assert.Equal(t, 2, after(func() { p.Hurry(owner, "task") }))
		assert.Equal(t, 1, after(func() { p.Keep(owner, "task", "second", false) }))
		assert.Zero(t, after(func() { p.Stop(owner, All) }))
		assert.Empty(t, p.turns)
	})
}

func TestOneNamespacesSlowPodsHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := started(t)
		for i := range 5 * perNamespace {
			p.Keep(client.ObjectKey{Namespace: "slow", Name: fmt.Sprint(i)}, "", "", true)
		}
		other := client.ObjectKey{Namespace: "other", Name: "m"}
		p.Keep(other, "", "", false)
		synctest.Wait()
		assert.Equal(t, 1, p.Latest(other, ""))
	})
}
