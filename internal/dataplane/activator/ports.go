package activator

import (
	"context"
	"fmt"
	"hash/crc32"
	"iter"
	"net"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/dataplane/fairshare"
)

// portReserve is how long a closed port is kept from other Services. A proxy that has missed the
// change would otherwise send one tenant's requests to another's model.
const portReserve = 10 * time.Minute

// A portUser is one port of one Service.
type portUser struct {
	namespace string
	service   types.UID
	port      int32
}

// A portTable records which Service each of this replica's ports belongs to.
type portTable struct {
	opts   *Options
	shares *fairshare.Budget

	mu     sync.Mutex
	leases map[int32]*lease
}

type lease struct {
	user portUser
	// expiry is set once the port is closed.
	expiry *time.Timer
}

func newPortTable(opts *Options) *portTable {
	return &portTable{opts: opts, shares: fairshare.New(int64(opts.portCount())), leases: map[int32]*lease{}}
}

// candidates yields the preferred ports, and then the whole range from a place that is the same for all replicas.
func (t *portTable) candidates(user portUser, preferred ...int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, port := range preferred {
			if !yield(port) {
				return
			}
		}
		count := t.opts.portCount()
		start := int32(crc32.ChecksumIEEE(fmt.Append(nil, user.service, user.port)) % uint32(count))
		for i := range count {
			if !yield(t.opts.FirstPort + (start+i)%count) {
				return
			}
		}
	}
}

// open listens on the first of the candidates that the user may have. The function published is costly, so
// it is not called for a namespace that has used up its share.
func (t *portTable) open(user portUser, candidates iter.Seq[int32], published func() (sets.Set[int32], error)) (net.Listener, int32, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for port := range candidates {
		last := t.leases[port]
		if port < t.opts.FirstPort || port > t.opts.LastPort || (last != nil && (last.user != user || last.expiry == nil)) {
			continue
		}
		if last == nil && !t.shares.Take(user.namespace, 1) {
			return nil, 0, fmt.Errorf("namespace %s has its share of the ports from %d to %d; widen --first-port and --last-port", user.namespace, t.opts.FirstPort, t.opts.LastPort)
		}
		taken, err := published()
		if err == nil && !taken.Has(port) {
			if listener, err := t.opts.Listen("tcp", net.JoinHostPort(t.opts.Address, strconv.Itoa(int(port)))); err == nil {
				t.leases[port] = &lease{user: user}
				return listener, port, nil
			}
		}
		if last == nil {
			t.shares.GiveBack(user.namespace, 1)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	return nil, 0, fmt.Errorf("no port from %d to %d can be opened; widen --first-port and --last-port", t.opts.FirstPort, t.opts.LastPort)
}

// closed keeps a port reserved for its last user during portReserve. It counts towards that namespace's
// share until then.
func (t *portTable) closed(port int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.leases[port]
	l.expiry = time.AfterFunc(portReserve, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.leases[port] == l {
			delete(t.leases, port)
			t.shares.GiveBack(l.user.namespace, 1)
		}
	})
}

// publishedForOthers returns the ports that the EndpointSlices of other Services name, including slices
// that an earlier pod left behind. A tenant could forge slices to block every port, so at most half of the
// ports are counted for one namespace.
func (a *activator) publishedForOthers(ctx context.Context, service *corev1.Service) (sets.Set[int32], error) {
	var list discoveryv1.EndpointSliceList
	if err := a.client.List(ctx, &list, client.MatchingLabels{activation.Label: activation.RoleEntry}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	published, counts := sets.New[int32](), map[string]int32{}
	for i := range list.Items {
		slice := &list.Items[i]
		if slice.Namespace == service.Namespace && slice.Labels[discoveryv1.LabelServiceName] == service.Name {
			continue
		}
		for _, port := range slice.Ports {
			if port.Port != nil && !published.Has(*port.Port) && 2*counts[slice.Namespace] < a.portCount() {
				published.Insert(*port.Port)
				counts[slice.Namespace]++
			}
		}
	}
	return published, nil
}
