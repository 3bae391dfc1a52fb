package balance

import (
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"
)

const (
	// minBlock is in bytes. Later blocks grow with their offset, so that a long prompt has few.
	minBlock, blockGrowth = 128, 16
	// tableSize is the number of blocks that are remembered of each pod, unless its revision is Forgetful.
	tableSize, smallTableSize = 1 << 15, 1 << 8
)

// A Prompt is the hashes of an input's prefixes, shortest first.
type Prompt struct {
	hashes []uint64
	// opening is the index of the one that tells its conversation from others.
	opening int
}

// NewPrompt hashes the parts of an input, of which the first opening bytes tell its conversation from
// others. Prompts share a prefix only if they have the same seed.
func NewPrompt(seed string, parts []string, opening int) (p Prompt) {
	digest := xxhash.New()
	_, _ = digest.WriteString(seed) // It takes every write.
	offset, next := 0, minBlock
	for _, part := range parts {
		for part != "" {
			end := next
			if offset < opening {
				end = min(end, opening)
			}
			n := min(end-offset, len(part))
			_, _ = digest.WriteString(part[:n])
			if part, offset = part[n:], offset+n; offset == opening {
				p.opening = len(p.hashes)
			}
			if offset == end {
				p.hashes = append(p.hashes, digest.Sum64())
			}
			if offset == next {
				next += max(minBlock, offset/blockGrowth)
			}
		}
	}
	return p
}

// conversation is the same for each turn of one.
func (p Prompt) conversation() uint64 {
	if len(p.hashes) == 0 {
		return rand.Uint64()
	}
	return p.hashes[p.opening]
}

// A prefixTable remembers which prefixes a pod was sent. New ones overwrite old ones, much as in the engine's cache.
type prefixTable []uint32

// slot relies on a size that is a power of two.
func (t prefixTable) slot(hash uint64) *uint32 { return &t[hash&uint64(len(t)-1)] }

// add returns the hashes that were new. It starts anew if the table has another size than the given one.
func (t *prefixTable) add(hashes []uint64, size int) (added []uint64) {
	if len(*t) != size {
		*t = make(prefixTable, size)
	}
	for _, hash := range hashes {
		if slot := t.slot(hash); *slot != uint32(hash>>32) {
			*slot, added = uint32(hash>>32), append(added, hash)
		}
	}
	return added
}

// match returns the number of a prompt's blocks that the pod has had, if that is at least the given one, and otherwise less.
func (t prefixTable) match(p Prompt, least int) int {
	for n := len(p.hashes); len(t) > 0 && n >= max(least, 1); n-- {
		if hash := p.hashes[n-1]; *t.slot(hash) == uint32(hash>>32) {
			return n
		}
	}
	return 0
}
