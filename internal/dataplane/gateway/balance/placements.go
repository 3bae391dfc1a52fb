package balance

import (
	"net/netip"
	"slices"
)

// maxUntold bounds the placements that wait for TakePlacements. Further ones only cost a cache miss.
const maxUntold = 1024

// A Placement says which pod got a request. The replicas tell each other, since a conversation's next turn may come to another.
type Placement struct {
	Pod netip.AddrPort `json:"pod"`
	// Prefixes has the hashes of those that were new to the pod.
	Prefixes []uint64 `json:"prefixes,omitempty"`
}

// TakePlacements returns those since its last call.
func (s *Service) TakePlacements() []Placement {
	s.mu.Lock()
	defer s.mu.Unlock()
	untold := s.untold
	s.untold = nil
	return untold
}

// Hear adds another replica's placements.
func (s *Service) Hear(placements []Placement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pools {
		for _, placed := range placements {
			if i := slices.IndexFunc(p.pods, func(pod *Pod) bool { return pod.Address == placed.Pod }); i >= 0 {
				p.note(p.pods[i], placed.Prefixes)
			}
		}
	}
}
