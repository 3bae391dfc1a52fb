package balance

import (
	"cmp"
	"slices"
)

// A queue has the requests that wait for a service, in a line for each namespace.
type queue struct {
	lines  map[string][]*Lease
	length int
	// running counts each namespace's requests that have a pod, and served says when it last got one.
	running map[string]int
	served  map[string]uint64
	clock   uint64
}

func newQueue() queue {
	return queue{lines: map[string][]*Lease{}, running: map[string]int{}, served: map[string]uint64{}}
}

func (q *queue) push(l *Lease) {
	q.lines[l.namespace] = append(q.lines[l.namespace], l)
	q.length++
}

func (q *queue) remove(l *Lease) {
	line := q.lines[l.namespace]
	i := slices.Index(line, l)
	if i < 0 {
		return
	}
	q.length--
	if q.lines[l.namespace] = slices.Delete(line, i, i+1); len(line) == 1 {
		delete(q.lines, l.namespace)
		delete(q.served, l.namespace)
	}
}

// next returns the oldest request of the namespace that has the fewest running, or nil. Equals take turns.
func (q *queue) next() (next *Lease) {
	for namespace, line := range q.lines {
		if next == nil || cmp.Or(cmp.Compare(q.running[namespace], q.running[next.namespace]), cmp.Compare(q.served[namespace], q.served[next.namespace])) < 0 {
			next = line[0]
		}
	}
	return next
}

// surplus returns the request to refuse when the queue is too long: the newest of the longest line.
func (q *queue) surplus(newest *Lease) *Lease {
	longest := q.lines[newest.namespace]
	for _, line := range q.lines {
		if len(line) > len(longest) {
			longest = line
		}
	}
	return longest[len(longest)-1]
}

func (q *queue) start(namespace string) {
	q.running[namespace]++
	if q.clock++; len(q.lines[namespace]) > 0 {
		q.served[namespace] = q.clock
	}
}

func (q *queue) finish(namespace string) {
	if q.running[namespace]--; q.running[namespace] == 0 {
		delete(q.running, namespace)
	}
}
