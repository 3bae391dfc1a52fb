package catalog

import (
	"cmp"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/dataplane/gateway/balance"
	"github.com/berth-serving/berth/internal/dataplane/reverseproxy"
)

// Bounds on one offer, which a tenant may have written. The managers stay within them.
const maxNames, maxRevisions, maxNameLength = 65, 17, 512

// Of a namespace, only so many models have labels of their own, and only so many pods have all their prefixes remembered.
const maxLabels, maxRemembered = 64, 256

// A Backend is one service, as it was at the last Refresh.
type Backend struct {
	Key client.ObjectKey
	// Path comes before /v1 in its servers' paths.
	Path string
	Pods *balance.Service
	// Pickers has the ready pods of each revision's endpoint picker, by the revision's index.
	Pickers map[int][]netip.AddrPort
	// Activators is where its requests must go, if there are any.
	Activators []netip.AddrPort

	offer   *offer.Offer
	created time.Time
	serves  bool
}

// A Model is one name in a namespace, with the services that answer to it.
type Model struct {
	Namespace, Name string
	// Qualified is its name for other namespaces.
	Qualified string
	Created   time.Time
	// Label is Qualified, or OtherModels for those past the number that metrics tell apart.
	Label string

	backends []*Backend
	*rotation
}

// A rotation has a turn for each of a model's backends. It outlasts a Refresh that leaves their weights alone.
type rotation struct {
	weights []int64

	mu    sync.Mutex
	turns []reverseproxy.Turn
}

// OtherModels is the label for a namespace's models that have none of their own.
func OtherModels(namespace string) string { return offer.Qualify(namespace, "(other)") }

// Backend returns the service for the next request: one of the group that serves, by weight, or else any that could.
func (m *Model) Backend() *Backend {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := reverseproxy.Next(len(m.backends), func(i int) *reverseproxy.Turn {
		if !m.backends[i].serves {
			return nil
		}
		return &m.turns[i]
	})
	if i < 0 {
		i = slices.IndexFunc(m.turns, func(t reverseproxy.Turn) bool { return t.Weight > 0 })
	}
	if i < 0 {
		return nil
	}
	return m.backends[i]
}

// add takes the services in order of age. The oldest has the name, and shares it only with its group.
func (m *Model) add(b *Backend) {
	weight := int64(b.offer.Weight)
	if len(m.backends) > 0 && (b.offer.Group == "" || b.offer.Group != m.backends[0].offer.Group) {
		return
	} else if b.offer.Group == "" {
		weight = 1
	}
	m.backends, m.weights, m.turns = append(m.backends, b), append(m.weights, weight), append(m.turns, reverseproxy.Turn{Weight: weight})
}

// A namespace has the models of one. It does not change once it is built.
type namespace struct {
	models   map[string]*Model
	backends map[string]*Backend
	// pods counts those of all backends.
	pods int
}

// model returns the one of a name, and adds it if need be.
func (n *namespace) model(name string, first *Backend) *Model {
	if n.models[name] == nil {
		m := &Model{Namespace: first.Key.Namespace, Name: name, Qualified: offer.Qualify(first.Key.Namespace, name), Created: first.created, rotation: &rotation{}}
		if m.Label = m.Qualified; len(n.models) >= maxLabels {
			m.Label = OtherModels(m.Namespace)
		}
		n.models[name] = m
	}
	return n.models[name]
}

// A view is the objects from which a namespace is built.
type view struct {
	before   *namespace
	services []*corev1.Service
	pods     []*corev1.Pod
	entries  []*discoveryv1.EndpointSlice
	// systemPods has the addresses of the pods in the gateway's own namespace.
	systemPods sets.Set[string]
}

func (v view) build(opts balance.Options) *namespace {
	n := &namespace{models: map[string]*Model{}, backends: map[string]*Backend{}}
	slices.SortFunc(v.services, func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	ready := indexReady(v.pods)
	for _, s := range v.services {
		o := offer.Of(s)
		if o == nil || len(o.Models) > maxNames || len(o.Revisions) > maxRevisions {
			continue
		}
		b := v.backend(n, s, o, ready, opts)
		n.backends[s.Name] = b
		for _, name := range o.Models {
			// A name of the qualified form could pass for another namespace's model.
			if _, _, qualified := offer.Unqualify(name); !qualified && len(name) <= maxNameLength {
				n.model(name, b).add(b)
			}
		}
	}
	for name, m := range n.models {
		if before := v.before.models[name]; before != nil && slices.Equal(before.weights, m.weights) {
			m.rotation = before.rotation
		}
	}
	return n
}

func (v view) backend(n *namespace, s *corev1.Service, o *offer.Offer, ready podIndex, opts balance.Options) *Backend {
	b := &Backend{Key: client.ObjectKeyFromObject(s), Path: (&url.URL{Path: strings.TrimSuffix(path.Clean("/"+o.Path), "/")}).EscapedPath(), offer: o, created: s.CreationTimestamp.Time}
	if before := v.before.backends[s.Name]; before != nil && ptr.Equal(before.offer.TLS, o.TLS) {
		b.Pods = before.Pods
	} else {
		b.Pods = balance.NewService(opts, o.TLS.Config())
	}
	var revisions []balance.Revision
	b.Pickers = map[int][]netip.AddrPort{}
	for i, r := range o.Revisions {
		if r.Picker != nil {
			b.Pickers[i] = ready.find(*r.Picker)
		}
		pods := ready.find(r.Pods)
		n.pods += len(pods)
		revisions = append(revisions, balance.Revision{Percent: min(r.Percent, 100), Pods: pods, Forgetful: n.pods > maxRemembered})
	}
	b.Pods.Describe(o.Metrics, o.Trial)
	b.Pods.Update(revisions)
	if o.ActivatorPort != nil {
		b.Activators = v.activators(s.Name, *o.ActivatorPort)
	}
	b.serves = len(revisions[0].Pods)+len(b.Activators) > 0
	return b
}

// activators returns the ready entries of a Service. A tenant can write one, so it counts only if it leads into the gateway's namespace.
func (v view) activators(service, port string) (all []netip.AddrPort) {
	for _, entry := range v.entries {
		i := slices.IndexFunc(entry.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == port && p.Port != nil })
		if i < 0 || entry.Labels[discoveryv1.LabelServiceName] != service {
			continue
		}
		for _, address := range activation.AddressesOf(*entry).Ready() {
			if ip, err := netip.ParseAddr(address); err == nil && v.systemPods.Has(address) {
				all = append(all, netip.AddrPortFrom(ip, uint16(*entry.Ports[i].Port)))
			}
		}
	}
	return all
}
