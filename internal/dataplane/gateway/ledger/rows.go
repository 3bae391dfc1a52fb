package ledger

import (
	"encoding/json"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
)

const (
	// Other takes the place of the model once a report has fullSize bytes, and from twice that of the
	// key too. So a report stays below the size that etcd takes.
	Other    = "(other)"
	fullSize = 400 << 10
)

type rowKey struct{ key, model string }

type rows struct {
	usage map[rowKey]berthv1alpha1.Usage
	// size is about that of their JSON.
	size int
}

func newRows() *rows { return &rows{usage: map[rowKey]berthv1alpha1.Usage{}} }

func (r *rows) add(at rowKey, u berthv1alpha1.Usage) {
	if _, known := r.usage[at]; !known && r.size >= fullSize {
		at.model = Other
		if _, known = r.usage[at]; !known && r.size >= 2*fullSize {
			at.key = Other
		}
	}
	r.put(at, r.usage[at].Plus(u))
}

func (r *rows) put(at rowKey, u berthv1alpha1.Usage) {
	if _, known := r.usage[at]; !known {
		const counts = 180
		names, _ := json.Marshal(at.key + at.model) // A string always marshals.
		r.size += len(names) + counts
	}
	r.usage[at] = u
}
