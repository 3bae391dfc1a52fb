package settings

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// ReasonInvalid is the reason of the Event, and of the error, for a broken ConfigMap.
const ReasonInvalid = "InvalidSettings"

// A Store follows the ConfigMap. It is safe for concurrent use.
type Store struct {
	installation Installation
	cache        client.Reader
	events       events.EventRecorder

	mu       sync.Mutex
	version  string
	lastGood map[string]string
	current  *Settings
	err      error
}

// NewStore returns a Store that reads the ConfigMap from cache.
func NewStore(in Installation, cache client.Reader, recorder events.EventRecorder) *Store {
	return &Store{installation: in, cache: cache, events: recorder, lastGood: map[string]string{}}
}

// Namespace returns the manager's own.
func (s *Store) Namespace() string { return s.installation.Namespace }

// Get returns the present settings; the pointer changes only when the ConfigMap does. A broken key
// keeps its last good value. If it was broken from the start, Get fails, because falling back on
// the defaults would move every service to another host.
func (s *Store) Get(ctx context.Context) (*Settings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var cm corev1.ConfigMap
	key := client.ObjectKey{Namespace: s.installation.Namespace, Name: ConfigMapName}
	if err := s.cache.Get(ctx, key, &cm, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if cm.ResourceVersion != s.version || (s.current == nil && s.err == nil) {
		s.version = cm.ResourceVersion
		s.current, s.err = s.load(ctx, &cm)
	}
	return s.current, s.err
}

func (s *Store) load(ctx context.Context, cm *corev1.ConfigMap) (*Settings, error) {
	parsed, faults := Parse(s.installation, cm.Data)
	for key := range parsed.Sections() {
		if faults[key] == nil {
			s.lastGood[key] = cm.Data[key]
		}
	}
	if len(faults) == 0 {
		return parsed, nil
	}
	message := describe(faults)
	log.FromContext(ctx).Info("The settings are invalid", "configMap", ConfigMapName, "faults", message)
	s.events.Eventf(cm, nil, corev1.EventTypeWarning, ReasonInvalid, "Load", "%s", conditions.Note(message))

	maps.DeleteFunc(faults, func(key string, _ error) bool {
		_, known := s.lastGood[key]
		return known
	})
	if len(faults) > 0 {
		return nil, failure.Stall(ReasonInvalid, "fix ConfigMap %s/%s: %s", cm.Namespace, cm.Name, describe(faults))
	}
	parsed, _ = Parse(s.installation, s.lastGood)
	return parsed, nil
}
