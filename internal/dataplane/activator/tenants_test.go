package activator

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/testnet"
)

const (
	friend, stranger, canaryPod = "192.0.2.20", "192.0.2.21", "192.0.2.11"

	policy = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: only-friend},
		spec: {podSelector: {matchLabels: {app: m}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}], ports: [{port: 8080}]}]}}`
)

func (s *site) awaitExtensions(count int) []networkingv1.NetworkPolicy {
	s.T.Helper()
	var list networkingv1.NetworkPolicyList
	testenv.Eventually(s.T, func(c *assert.CollectT) {
		require.NoError(c, s.Admin.List(s.Ctx, &list, client.InNamespace(s.Namespace), client.HasLabels{extensionLabel}))
		assert.Len(c, list.Items, count)
	})
	return list.Items
}

// awaitStatus waits until a caller gets a status, or no reply for 0.
func (s *site) awaitStatus(c *http.Client, url string, want int) {
	s.T.Helper()
	testenv.Eventually(s.T, func(t *assert.CollectT) { assert.Equal(t, want, (<-post(s.Ctx, c, url, "")).status) })
}

func portOf(t *testing.T, address string) string {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	return parsed.Port()
}

func TestARefusedCallerDoesNotWakeAModel(t *testing.T) {
	s := newSite(t, idleFor(time.Hour))
	s.addPod("friend", friend)
	s.tenant.addPod("friend", stranger)
	s.Apply(policy)
	// A replica that starts opens no port before it knows the policies.
	s.stop[follower]()
	s.startReplica(follower)
	target := s.awaitURLs("m", leader, follower)[follower]
	testenv.Eventually(t, func(c *assert.CollectT) {
		got := <-post(s.Ctx, s.callFrom(stranger), target, "")
		require.Zero(t, got.status)
		assert.NotContains(c, got.body, "connection refused")
	})
	assert.Zero(t, (<-s.post(target)).status, "a caller that is no pod")
	assert.EqualValues(t, 1, s.awaitCount(0).Generation)

	held := post(s.Ctx, s.callFrom(friend), target, "")
	s.awaitCount(1)
	s.Endpoints("m-pods", activation.RolePods, pod)
	assert.Equal(t, ok(""), <-held)
	assert.Zero(t, (<-post(s.Ctx, s.callFrom(stranger), target, "")).status)
}

func TestAChangeOfPolicyReachesOpenConnections(t *testing.T) {
	s := newSite(t, activation.Scale{})
	s.Endpoints("m-pods", activation.RolePods, pod)
	calling := s.addPod("stranger", stranger)
	target := s.awaitURLs("m", leader, follower)[leader]
	pooled := &http.Client{Transport: &http.Transport{DialContext: s.network.DialFrom(stranger)}}
	defer pooled.CloseIdleConnections()
	s.awaitStatus(pooled, target, http.StatusOK)

	stored := s.Apply(policy)
	s.awaitStatus(pooled, target, http.StatusForbidden)
	s.Patch(calling, "metadata: {labels: {app: friend}}")
	s.awaitStatus(pooled, target, http.StatusOK)
	s.Apply(policy, "spec: {ingress: [{ports: [{port: 9000}]}]}")
	s.awaitStatus(pooled, target, http.StatusForbidden)
	require.NoError(t, s.Admin.Delete(s.Ctx, stored))
	s.awaitStatus(pooled, target, http.StatusOK)
}

func TestAPodMayCallBeforeItsAddressIsKnown(t *testing.T) {
	s := newSite(t, activation.Scale{})
	s.Endpoints("m-pods", activation.RolePods, pod)
	s.Apply(policy)
	s.awaitExtensions(1)
	early := post(s.Ctx, s.callFrom(friend), s.awaitURLs("m", leader, follower)[leader], "")
	s.addPod("friend", friend)
	assert.Equal(t, ok(""), <-early)
}

func TestACanaryHasPoliciesOfItsOwn(t *testing.T) {
	s := newSite(t, activation.Scale{})
	s.addPod("friend", friend)
	s.addPod("stranger", stranger)
	s.addPod("canary", canaryPod)
	l, err := s.network.Listen("tcp", canaryPod+":8080")
	require.NoError(t, err)
	server := &http.Server{Handler: named("canary")}
	go func() { _ = server.Serve(l) }()
	defer server.Close()
	s.Endpoints("m-pods", activation.RolePods, pod)
	s.Endpoints("m-alt-pods", activation.RolePods, canaryPod)
	config, err := json.Marshal(activation.ServiceConfig{Installation: s.Namespace, Pods: "m-pods", Canary: activation.Canary{Pods: "m-alt-pods", Percent: 100}})
	require.NoError(t, err)
	s.Patch(harness.Await[corev1.Service](s, "m"), fmt.Sprintf("metadata: {annotations: {%q: %q}}", activation.ConfigAnnotation, config))
	target := s.awaitURLs("m", leader, follower)[leader]
	awaitReply := func(want string) {
		testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, ok(want), <-post(s.Ctx, s.callFrom(friend), target, "")) })
	}

	s.Apply(policy)
	s.awaitStatus(s.callFrom(stranger), target, 0)
	awaitReply("canary")
	s.Apply(policy, "metadata: {name: no-canary}", "spec: {podSelector: {matchLabels: {app: canary}}, ingress: null}")
	awaitReply("") // from the stable pod
	s.awaitExtensions(2)
}

func TestPoliciesAreExtendedToTheActivator(t *testing.T) {
	s := newSite(t, activation.Scale{})
	port := portOf(t, s.awaitURLs("m", leader, follower)[leader])
	activator := fmt.Sprintf(`[{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}, podSelector: {matchLabels: {%s: "true"}}}]`, s.Namespace, checksLabel)
	requireSpec := func(in *site, want string) networkingv1.NetworkPolicy {
		t.Helper()
		got := in.awaitExtensions(1)[0]
		spec, err := json.Marshal(got.Spec)
		require.NoError(t, err)
		require.JSONEq(t, string(s.JSON(want)), string(spec))
		return got
	}

	s.Apply(policy, "metadata: {name: of-other-pods}", "spec: {podSelector: {matchLabels: {app: database}}}")
	guard := s.Apply(policy)
	extension := requireSpec(s, "{podSelector: {matchLabels: {app: m}}, policyTypes: [Ingress], ingress: [{from: "+activator+", ports: [{port: 8080, protocol: TCP}]}]}")
	assert.Equal(t, guard.GetUID(), extension.OwnerReferences[0].UID)

	s.tenant.Apply(policy, "metadata: {name: within}", "spec: {podSelector: null, policyTypes: [Egress], egress: [{to: [{podSelector: {}}]}]}")
	s.tenant.Apply(policy, "spec: {policyTypes: [Egress], egress: [{to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: m}}}]}]}")
	requireSpec(s.tenant, "{podSelector: {matchLabels: {app: m}}, policyTypes: [Egress], egress: [{to: "+activator+", ports: [{port: "+port+", protocol: TCP}]}]}")

	// A restore leaves an owner that is gone.
	s.Patch(&extension, "metadata: {ownerReferences: [{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, name: only-friend, uid: old}]}")
	harness.Await(s, extension.Name, func(c *assert.CollectT, p *networkingv1.NetworkPolicy) {
		assert.Equal(c, guard.GetUID(), p.OwnerReferences[0].UID)
	})
	require.NoError(t, s.Admin.Delete(s.Ctx, guard))
	s.awaitExtensions(0)
	require.NoError(t, s.Admin.Delete(s.Ctx, harness.Await[corev1.Service](s, "m")))
	s.tenant.awaitExtensions(0)
}

func TestEndpointsCannotLeadIntoAnotherNamespace(t *testing.T) {
	s := newSite(t, activation.Scale{}, func(o *Options) { o.WakeTimeout = 500 * time.Millisecond })
	s.tenant.offer("m", s.Namespace, activation.Scale{})
	s.tenant.Endpoints("m-pods", activation.RolePods, pod)
	target := s.tenant.awaitURLs("m", leader, follower)[leader]
	testenv.Eventually(t, func(c *assert.CollectT) {
		got := <-s.post(target)
		require.Equal(t, http.StatusServiceUnavailable, got.status)
		assert.Contains(c, got.body, errForeignPod.Error())
	})
}

func TestOneNamespaceCannotTakeAllPorts(t *testing.T) {
	s := newSite(t, activation.Scale{}, func(o *Options) { o.LastPort = o.FirstPort + 8 })
	s.awaitURLs("m", leader, follower)
	for i := range 8 {
		s.tenant.offer(fmt.Sprint("m", i), s.Namespace, activation.Scale{})
		if i < 4 {
			s.tenant.awaitURLs(fmt.Sprint("m", i), leader, follower)
		}
	}
	s.offer("later", s.Namespace, activation.Scale{})
	s.awaitURLs("later", leader, follower)
	s.tenant.awaitURLs("m7")
}

func TestAForgedSliceGetsNoPortOfAnotherService(t *testing.T) {
	s := newSite(t, activation.Scale{})
	victim := portOf(t, s.awaitURLs("m", leader, follower)[leader])
	s.stop[leader]()
	s.tenant.Patch(s.tenant.Endpoints("thief", activation.RoleEntry, "192.0.2.200"), "ports: [{port: "+victim+"}]")
	s.tenant.offer("thief", s.Namespace, activation.Scale{})
	s.startReplica(leader)
	for _, target := range s.tenant.awaitURLs("thief", leader, follower) {
		assert.NotEqual(t, victim, portOf(t, target))
	}
}

func TestAClosedPortGoesToNoOtherService(t *testing.T) {
	opts := DefaultOptions()
	opts.Address, opts.Listen = leader, testnet.New().Listen
	table, none := newPortTable(&opts), func() (sets.Set[int32], error) { return nil, nil }
	open := func(user portUser) error {
		l, port, err := table.open(user, slices.Values([]int32{opts.FirstPort}), none)
		if err == nil {
			l.Close()
			table.closed(port)
		}
		return err
	}
	first := portUser{"a", "first", 80}
	require.NoError(t, open(first))
	assert.Error(t, open(portUser{"b", "second", 80}))
	assert.NoError(t, open(first))
}

func TestOneNamespaceCannotScaleWithoutEnd(t *testing.T) {
	limited, calls := targets{rates: lru.New(2)}, 0
	for ; limited.checkRate("a") == nil; calls++ {
		require.Less(t, calls, 100*scalesAtOnce)
	}
	assert.GreaterOrEqual(t, calls, scalesAtOnce)
	assert.NoError(t, limited.checkRate("b"))
}

func TestOneNamespaceCannotTakeAllConnections(t *testing.T) {
	const fit = (16 << 20) / 8 * 3 / 2 / connectionCost
	s := newSite(t, activation.Scale{}, func(o *Options) { o.MemoryLimit = 16 << 20 })
	s.Endpoints("m-pods", activation.RolePods, pod)
	s.tenant.offer("m", s.Namespace, activation.Scale{})
	own, crowded := s.awaitURLs("m", leader, follower)[leader], s.tenant.awaitURLs("m", leader, follower)[leader]
	for range fit {
		conn, err := s.network.DialFrom(caller)(s.Ctx, "tcp", strings.TrimPrefix(crowded, "http://"))
		require.NoError(t, err)
		defer conn.Close()
	}
	hasty := &http.Client{Transport: s.caller.Transport, Timeout: time.Second}
	testenv.Eventually(t, func(c *assert.CollectT) {
		assert.Regexp(c, "EOF|reset|closed", (<-post(s.Ctx, hasty, crowded, "")).body)
	})
	assert.Equal(t, ok(""), <-s.post(own))
}

func TestSlicesNameThePodAndAgreeOnPorts(t *testing.T) {
	s := newSite(t, activation.Scale{})
	s.Patch(s.Endpoints("activator", activation.RoleReplicas, leader, follower), fmt.Sprintf(`endpoints: [
		{addresses: [%s], nodeName: node-1, zone: z, targetRef: {kind: Pod, namespace: %s, name: first, uid: u}}, {addresses: [%s]}]`, leader, s.Namespace, follower))
	published := func(c *assert.CollectT) []discoveryv1.EndpointSlice {
		var list discoveryv1.EndpointSliceList
		require.NoError(c, s.Admin.List(s.Ctx, &list, client.InNamespace(s.Namespace), client.MatchingLabels{activation.Label: activation.RoleEntry}))
		require.Len(c, list.Items, 2)
		return list.Items
	}
	var oldest *discoveryv1.EndpointSlice
	testenv.Eventually(t, func(c *assert.CollectT) {
		all := published(c)
		e := all[slices.IndexFunc(all, func(e discoveryv1.EndpointSlice) bool { return activation.EntryAddress(&e) == leader })].Endpoints[0]
		assert.Equal(c, &corev1.ObjectReference{Kind: "Pod", Namespace: s.Namespace, Name: "first", UID: "u"}, e.TargetRef)
		assert.Equal(c, new("node-1"), e.NodeName)
		assert.Equal(c, all[0].Ports, all[1].Ports)
		oldest = activation.Oldest(all)
	})

	// The released version chose its ports at random.
	s.stop[activation.EntryAddress(oldest)]()
	other := 20000 + (*oldest.Ports[0].Port+1)%10000
	s.Patch(oldest, fmt.Sprintf("ports: [{port: %d}]", other))
	testenv.Eventually(t, func(c *assert.CollectT) {
		for _, slice := range published(c) {
			assert.Equal(c, other, *slice.Ports[0].Port)
		}
	})
}
