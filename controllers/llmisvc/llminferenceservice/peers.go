package llminferenceservice

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/operator/loop"
)

// PeerIndex finds the services of a namespace that share a group or the name of a model. It goes by
// their status, since either may come from a config.
var PeerIndex = loop.Index{Kind: &v1alpha2.LLMInferenceService{}, Name: "peer", Keys: func(obj client.Object) []string {
	return standingOf(obj.(*v1alpha2.LLMInferenceService)).keys()
}}

func groupKey(name string) string { return "group:" + name }

// A standing is all that other services need to know of one.
type standing struct {
	group string
	// models are the qualified names that it has published, sorted.
	models           []string
	stopped, serving bool
	member           render.Member
}

func standingOf(svc *v1alpha2.LLMInferenceService) (s standing) {
	status := &svc.Status
	if s.stopped = render.Enabled(svc, serving.StopAnnotation); s.stopped {
		s.group, s.member.Weight = rules.Group(&svc.Spec)
		return s
	}
	s.models = publishedModels(svc)
	group := groupOf(status)
	if group == nil {
		return s
	}
	s.group, s.serving = group.Name, svc.DeletionTimestamp == nil && isServing(status)
	if own := entryIn(group, svc.Name); s.serving && own != nil && own.BackendRef != nil && status.Workloads.Service != nil {
		s.member = render.Member{Weight: own.Weight, Backend: *own.BackendRef, Service: status.Workloads.Service.Name, TLS: status.Annotations[tlsRecord] == "true"}
	}
	return s
}

func (s standing) keys() []string {
	if s.group == "" {
		return s.models
	}
	return append(slices.Clip(s.models), groupKey(s.group))
}

// publishedModels returns the qualified names by which a Gateway leads to the service.
func publishedModels(svc *v1alpha2.LLMInferenceService) []string {
	names, prefix := sets.New[string](), offer.Qualify(svc.Namespace, "")
	for _, address := range svc.Status.Addresses {
		for _, model := range address.Models {
			if address.Origin != nil && strings.HasPrefix(model.Name, prefix) {
				names.Insert(model.Name)
			}
		}
	}
	return sets.List(names)
}

// isServing reports whether a request to the service's backend would be answered. A sleeping one wakes for it.
func isServing(status *v1alpha2.LLMInferenceServiceStatus) bool {
	all := status.Workloads
	if all == nil || !status.IsTrue(v1alpha2.RouterReady) {
		return false
	}
	return status.IsTrue(serving.Sleeping) || !slices.ContainsFunc([]*v1alpha2.ObservedWorkload{all.Primary, all.Prefill, all.Scheduler},
		func(w *v1alpha2.ObservedWorkload) bool { return w != nil && ptr.Deref(w.ReadyReplicas, 0) == 0 })
}

func groupOf(status *v1alpha2.LLMInferenceServiceStatus) *v1alpha2.GroupStatus {
	return ptr.Deref(status.Router, v1alpha2.RouterStatus{}).Group
}

// entryIn returns the named member of a group, or nil. The group may be nil.
func entryIn(group *v1alpha2.GroupStatus, name string) *v1alpha2.GroupMember {
	members := ptr.Deref(group, v1alpha2.GroupStatus{}).Members
	if i := slices.IndexFunc(members, func(m v1alpha2.GroupMember) bool { return m.Name == name }); i >= 0 {
		return &members[i]
	}
	return nil
}

// listPeers returns the other live services with a key of PeerIndex. Do not change them.
func listPeers(ctx context.Context, cache client.Reader, svc client.Object, key string) ([]v1alpha2.LLMInferenceService, error) {
	var list v1alpha2.LLMInferenceServiceList
	err := cache.List(ctx, &list, client.InNamespace(svc.GetNamespace()), client.MatchingFields{PeerIndex.Name: key}, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(list.Items, func(peer v1alpha2.LLMInferenceService) bool {
		return peer.Name == svc.GetName() || peer.DeletionTimestamp != nil
	}), err
}

// byAge orders services as a Gateway orders their routes.
func byAge(a, b *v1alpha2.LLMInferenceService) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// peerEvents wakes the services for which a change to another one matters.
func (r *reconciler) peerEvents() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	wake := func(ctx context.Context, q queue, obj client.Object) {
		for _, request := range r.concernedWith(ctx, obj.(*v1alpha2.LLMInferenceService)) {
			q.Add(request)
		}
	}
	return handler.Funcs{
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { wake(ctx, q, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			before, now := e.ObjectOld.(*v1alpha2.LLMInferenceService), e.ObjectNew.(*v1alpha2.LLMInferenceService)
			if !reflect.DeepEqual(standingOf(before), standingOf(now)) || !reflect.DeepEqual(groupOf(&before.Status), groupOf(&now.Status)) {
				wake(ctx, q, before)
				wake(ctx, q, now)
			}
		},
	}
}

// concernedWith returns the service's group, and those whose model's name it takes by being the oldest with it.
func (r *reconciler) concernedWith(ctx context.Context, svc *v1alpha2.LLMInferenceService) (requests []reconcile.Request) {
	s := standingOf(svc)
	if s.group != "" {
		requests = r.Requests(ctx, &v1alpha2.LLMInferenceServiceList{}, client.InNamespace(svc.Namespace), client.MatchingFields{PeerIndex.Name: groupKey(s.group)})
	}
	for _, model := range s.models {
		peers, _ := listPeers(ctx, r.Client, svc, model) // The cache has started, since it sent the event.
		if oldest(svc, peers) == svc {
			for i := range peers {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&peers[i])})
			}
		} else { // It may have been rendered before the older one had published the name.
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(svc)})
		}
	}
	return requests
}

func oldest(first *v1alpha2.LLMInferenceService, others []v1alpha2.LLMInferenceService) *v1alpha2.LLMInferenceService {
	for i := range others {
		if byAge(&others[i], first) < 0 {
			first = &others[i]
		}
	}
	return first
}
