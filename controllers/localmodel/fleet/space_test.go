package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/property"
)

// idle returns a copy that a node holds. Its name is the folder's, so that what follows a dash is its owner.
func idle(name modelcache.Copy, size, lastUsed int64) *plannedCopy {
	return &plannedCopy{copy: name, size: size, held: size, ahead: true, lastUsed: time.Unix(lastUsed, 0)}
}

func kept(name modelcache.Copy, size int64) *plannedCopy {
	return &plannedCopy{copy: name, size: size, held: size, kept: true}
}

func forPod(name modelcache.Copy, size int64) *plannedCopy {
	return &plannedCopy{copy: name, size: size, need: neededByPod, kept: true}
}

func TestWhoGetsTheSpace(t *testing.T) {
	type copies = []*plannedCopy
	halves := ownerShares{bytes: map[string]int64{"a": 5, "b": 5}}
	for name, c := range map[string]struct {
		shares ownerShares
		copies copies
		want   string
	}{
		"the least recently used goes":       {copies: copies{idle("x", 4, 2), idle("y", 4, 1), forPod("z", 4)}, want: "x z"},
		"a kept copy stays":                  {copies: copies{idle("x", 4, 2), kept("y", 4), forPod("z", 4)}, want: "y z"},
		"one that need not go is spared":     {copies: copies{idle("x", 1, 1), idle("y", 8, 2), forPod("z", 8)}, want: "x z"},
		"none goes in vain":                  {copies: copies{idle("x", 4, 1), kept("y", 4), forPod("z", 7)}, want: "x y"},
		"fetching ahead evicts nothing":      {copies: copies{idle("x", 8, 1), {copy: "y", size: 8, ahead: true}, {copy: "z", size: 2, ahead: true}}, want: "x z"},
		"free space is anyone's":             {halves, copies{idle("x-a", 1, 1), forPod("y-b", 9)}, "x-a y-b"},
		"an owner gets its share":            {halves, copies{idle("x-a", 4, 2), idle("y-a", 4, 1), forPod("z-b", 5)}, "x-a z-b"},
		"and no more":                        {halves, copies{idle("x-a", 4, 2), idle("y-a", 4, 1), forPod("z-b", 6)}, "x-a y-a"},
		"beyond its share it evicts its own": {halves, copies{idle("x-a", 6, 1), idle("y-b", 3, 2), forPod("z-b", 4)}, "x-a z-b"},
		"a share is safe":                    {ownerShares{bytes: map[string]int64{"a": 3, "b": 3, "c": 3}}, copies{idle("x-a", 3, 1), kept("y-b", 7), forPod("z-c", 3)}, "x-a y-b"},
		"unless shares overlap":              {ownerShares{bytes: map[string]int64{"a": 9, "b": 9}, overlap: true}, copies{idle("x-a", 8, 1), forPod("y-b", 8)}, "y-b"},
	} {
		(&space{limit: 10, shares: c.shares, copies: c.copies}).plan()
		var granted []string
		for _, one := range c.copies {
			if one.granted > 0 {
				granted = append(granted, string(one.copy))
			}
		}
		assert.Equal(t, c.want, strings.Join(granted, " "), name)
	}
}

func TestDivide(t *testing.T) {
	type sizes = map[string]int64
	assert.Equal(t, ownerShares{bytes: sizes{"": 45, "big": 45, "small": 10}}, divide(100, sizes{"": 80, "big": 500, "small": 10}, nil))
	assert.Equal(t, ownerShares{bytes: sizes{"": 80, "a": 20}}, divide(100, sizes{"": 90, "a": 90}, sizes{"a": 20, "unused": 50}))
	assert.Equal(t, ownerShares{bytes: sizes{"": 0, "a": 90, "b": 90}, overlap: true}, divide(100, sizes{"": 1, "a": 80, "b": 80}, sizes{"a": 90, "b": 90}))
}

var someOwner = rapid.SampledFrom([]string{"", "-a", "-b"})

func drawSpace(t *rapid.T) *space {
	s, asked := &space{limit: rapid.Int64Range(1, 20).Draw(t, "limit")}, map[string]int64{}
	for i := range rapid.IntRange(1, 8).Draw(t, "copies") {
		c := &plannedCopy{
			copy: modelcache.Copy(fmt.Sprint(i, someOwner.Draw(t, "owner"))), size: rapid.Int64Range(1, 8).Draw(t, "size"), ahead: true,
			need: need(rapid.IntRange(0, int(neededByPod)).Draw(t, "need")), lastUsed: time.Unix(rapid.Int64Range(0, 3).Draw(t, "lastUsed"), 0),
		}
		if c.kept = c.need >= neededByPin; rapid.Bool().Draw(t, "held") {
			c.held = c.size
		}
		s.copies, asked[c.owner()] = append(s.copies, c), asked[c.owner()]+c.size
	}
	s.shares = divide(s.limit, asked, nil)
	return s
}

func TestAnyPlanOfSpaceIsSafeAndSettles(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := drawSpace(t)
		for range len(s.copies) + 2 {
			s.keep()
			before, byOwner := s.used(), s.try(&plannedCopy{}).byOwner
			s.grown = nil
			s.plan()
			if len(s.grown) == 0 {
				require.Equal(t, before, s.used(), "nothing is evicted but to make room")
				return
			}
			require.LessOrEqual(t, s.used(), s.limit)
			for _, c := range s.copies {
				if c.isRemoved() {
					require.False(t, c.kept)
					forOwner := slices.ContainsFunc(s.grown, func(g *plannedCopy) bool { return g.owner() == c.owner() })
					require.True(t, forOwner || byOwner[c.owner()] > s.shares.bytes[c.owner()], "%s was within its owner's share", c.copy)
				}
			}
			for _, c := range s.copies {
				c.held = c.granted
			}
		}
		t.Fatal("copies go on evicting each other")
	})
}
