package fleet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/property"
)

func TestWhoGetsASlot(t *testing.T) {
	type all = []*download
	for name, c := range map[string]struct {
		running, queued all
		want            string
	}{
		"a pod's download comes first": {all{{node: "1", copy: "x", awaited: true}}, all{{node: "2", copy: "x"}, {node: "3", copy: "y", awaited: true}}, "+y3"},
		"also on a new node":           {nil, all{{node: "1", copy: "x-a", onNewNode: true}, {node: "1", copy: "y", awaited: true}}, "+y1"},
		"no owner keeps a node":        {all{{node: "1", copy: "x-a", awaited: true}, {node: "1", copy: "y-a"}}, all{{node: "1", copy: "x"}, {node: "1", copy: "y"}}, "+x1"},
		"it takes another's slot":      {all{{node: "1", copy: "x"}, {node: "2", copy: "x"}}, all{{node: "3", copy: "y", awaited: true}}, "-x1"},
		"but none if one is ending":    {all{{node: "1", copy: "x"}, {node: "2", ending: true}}, all{{node: "3", copy: "y", awaited: true}, {node: "2", copy: "x"}}, ""},
		"a stuck Job gives way":        {all{{node: "1", copy: "x"}, {node: "2", copy: "y", stuck: true}}, all{{node: "3", copy: "x"}}, "-y2"},
		"but not to another stuck one": {all{{node: "1", copy: "x"}, {node: "2", copy: "y", stuck: true}}, all{{node: "3", copy: "y", gaveWay: true}}, ""},
		"one node tries a new source":  {nil, all{{node: "1", copy: "x", alone: true}, {node: "2", copy: "x", alone: true}}, "+x1"},
		"no owner keeps every slot": {
			all{{node: "1", copy: "x-a", awaited: true}, {node: "2", copy: "x-a", awaited: true}},
			all{{node: "3", copy: "x-a", awaited: true}, {node: "4", copy: "y-b"}}, "-x-a1",
		},
	} {
		plan := planSlots(2, c.running, c.queued, nil)
		var steps []string
		for _, d := range plan.start {
			steps = append(steps, fmt.Sprintf("+%s%s", d.copy, d.node))
		}
		for d := range plan.stop {
			steps = append(steps, fmt.Sprintf("-%s%s", d.copy, d.node))
		}
		assert.Equal(t, c.want, strings.Join(steps, " "), name)
	}
}

// A fleet plays the Jobs of a cluster. One that is stopped goes on running until its pod has ended.
type fleet struct{ running, queued []*download }

// pass reports whether it has started or stopped any.
func (f *fleet) pass(t *rapid.T, maxNodes int) bool {
	plan := planSlots(maxNodes, f.running, f.queued, nil)
	f.queued = slices.DeleteFunc(f.queued, func(d *download) bool { return slices.Contains(plan.start, d) })
	f.running = append(f.running, plan.start...)
	nodes := sets.New[string]()
	for _, d := range f.running {
		if nodes.Insert(d.node); plan.stop.Has(d) {
			require.NotContains(t, plan.start, d)
			f.queued = append(f.queued, &download{node: d.node, copy: d.copy, awaited: d.awaited, gaveWay: true})
			d.ending = true
		}
	}
	require.LessOrEqual(t, nodes.Len(), maxNodes)
	return len(plan.start)+len(plan.stop) > 0
}

func (f *fleet) end(ends func(*download) bool) { f.running = slices.DeleteFunc(f.running, ends) }

func TestNoHistoryExceedsTheSlots(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		f, maxNodes := &fleet{}, rapid.IntRange(1, 3).Draw(t, "maxNodes")
		for i := range rapid.IntRange(1, 30).Draw(t, "steps") {
			f.queued = append(f.queued, &download{
				node: strconv.Itoa(rapid.IntRange(0, 5).Draw(t, "node")), copy: modelcache.Copy(fmt.Sprint(i, someOwner.Draw(t, "owner"))), awaited: rapid.Bool().Draw(t, "awaited"),
			})
			f.pass(t, maxNodes)
			f.end(func(d *download) bool {
				d.stuck = d.stuck || rapid.IntRange(0, 9).Draw(t, "stuck") == 9
				return rapid.IntRange(0, 4).Draw(t, "ends") == 4
			})
		}
		isEnding := func(d *download) bool { return d.ending }
		for rounds := 0; len(f.running)+len(f.queued) > 0; rounds++ {
			require.Less(t, rounds, 100, "a download never starts")
			f.end(isEnding)
			for passes := 0; f.pass(t, maxNodes); passes++ {
				require.Less(t, passes, 30, "downloads go on stopping each other")
				f.end(isEnding)
			}
			f.running = nil
		}
	})
}
