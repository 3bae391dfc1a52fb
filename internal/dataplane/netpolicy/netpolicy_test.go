package netpolicy

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

var (
	model = netip.MustParseAddrPort("192.0.2.1:8080")
	// callers are a pod beside the model, two in another namespace, one on its node's network, and a load balancer.
	callers = map[string]string{"near": "192.0.2.2", "web": "192.0.2.3", "far": "192.0.2.4", "node": "198.51.100.1", "outside": "203.0.113.1"}
)

func pod(t testing.TB, namespace, name, address, more string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}}}
	p.Status.PodIPs = []corev1.PodIP{{IP: address}}
	require.NoError(t, yaml.UnmarshalStrict([]byte(more), p))
	stripped, err := StripPod(p)
	require.NoError(t, err)
	return stripped.(*corev1.Pod)
}

func cluster(t testing.TB) *Index {
	x := NewIndex()
	for _, name := range []string{"a", "b"} {
		x.Replace(nil, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": name}}})
	}
	x.Replace(nil, pod(t, "a", "model", model.Addr().String(),
		"spec: {containers: [{name: c, ports: [{name: http, containerPort: 8080, protocol: TCP}, {name: admin, containerPort: 9000, protocol: TCP}]}]}"))
	x.Replace(nil, pod(t, "a", "near", callers["near"], ""))
	x.Replace(nil, pod(t, "b", "web", callers["web"], ""))
	x.Replace(nil, pod(t, "b", "far", callers["far"], ""))
	x.Replace(nil, pod(t, "b", "node", callers["node"], "spec: {hostNetwork: true}"))
	return x
}

func admitted(t testing.TB, x *Index) (names []string) {
	to, found := x.Pod("a", model)
	require.True(t, found)
	for name, address := range callers {
		if from, _ := x.Caller(netip.MustParseAddr(address)); x.Allows(&from, &to) {
			names = append(names, name)
		}
	}
	return names
}

func TestWhoIsAdmitted(t *testing.T) {
	in := func(rules string) string {
		return "{metadata: {namespace: a}, spec: {podSelector: {matchLabels: {app: model}}, policyTypes: [Ingress], ingress: [" + rules + "]}}"
	}
	out := func(rules string) string {
		return "{metadata: {namespace: b}, spec: {podSelector: {}, policyTypes: [Egress], egress: [" + rules + "]}}"
	}
	everyone, notOfB := []string{"near", "web", "far", "node", "outside"}, []string{"near", "node", "outside"}
	for name, c := range map[string]struct{ policies, want []string }{
		"no policy":                {nil, everyone},
		"one for other pods":       {[]string{"{metadata: {namespace: a}, spec: {podSelector: {matchLabels: {app: db}}, policyTypes: [Ingress]}}"}, everyone},
		"one in another namespace": {[]string{"{metadata: {namespace: b}, spec: {policyTypes: [Ingress]}}"}, everyone},
		"no rule":                  {[]string{in("")}, nil},
		"an empty rule":            {[]string{in("{}")}, everyone},
		"the namespace's pods":     {[]string{in("{from: [{podSelector: {}}]}")}, []string{"near"}},
		"all pods":                 {[]string{in("{from: [{namespaceSelector: {}}]}")}, []string{"near", "web", "far"}},
		"both selectors":           {[]string{in("{from: [{namespaceSelector: {matchLabels: {team: b}}, podSelector: {matchLabels: {app: web}}}]}")}, []string{"web"}},
		"either selector":          {[]string{in("{from: [{namespaceSelector: {matchLabels: {team: b}}}, {podSelector: {matchLabels: {app: near}}}]}")}, []string{"near", "web", "far"}},
		"a block":                  {[]string{in("{from: [{ipBlock: {cidr: 0.0.0.0/0, except: [192.0.2.0/24]}}]}")}, []string{"node", "outside"}},
		"an unreadable exception":  {[]string{in("{from: [{ipBlock: {cidr: 0.0.0.0/0, except: [192.000.2.0/24]}}]}")}, nil},
		"a peer of a later API":    {[]string{in("{from: [{}]}")}, nil},
		"policies add up":          {[]string{in(""), in("{from: [{podSelector: {}}]}"), in("{from: [{ipBlock: {cidr: 203.0.113.0/24}}]}")}, []string{"near", "outside"}},
		"the port":                 {[]string{in("{ports: [{port: 8080}]}")}, everyone},
		"a range":                  {[]string{in("{ports: [{port: 8000, endPort: 8080}]}")}, everyone},
		"the port's name":          {[]string{in("{ports: [{port: http}]}")}, everyone},
		"other ports":              {[]string{in("{ports: [{port: 80}, {port: admin}, {port: 8080, protocol: UDP}, {port: 8081, endPort: 9000}]}")}, nil},
		"no egress":                {[]string{out("")}, notOfB},
		"egress within b":          {[]string{out("{to: [{podSelector: {}}]}")}, notOfB},
		"egress to the model":      {[]string{out("{to: [{namespaceSelector: {matchLabels: {team: a}}}], ports: [{port: http}]}")}, everyone},
		"both ends must agree":     {[]string{out(""), in("{from: [{namespaceSelector: {}}]}")}, []string{"near"}},
	} {
		t.Run(name, func(t *testing.T) {
			x := cluster(t)
			var stored []*networkingv1.NetworkPolicy
			for i, text := range c.policies {
				policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
				require.NoError(t, yaml.UnmarshalStrict([]byte(text), policy))
				x.Replace(nil, policy)
				stored = append(stored, policy)
			}
			assert.ElementsMatch(t, c.want, admitted(t, x))
			for _, policy := range stored {
				x.Replace(policy, nil)
			}
			assert.ElementsMatch(t, everyone, admitted(t, x))
		})
	}
}

func TestAnAddressBelongsToThePodThatGotItLast(t *testing.T) {
	x := cluster(t)
	_, found := x.Pod("b", model)
	assert.False(t, found)

	heir := pod(t, "b", "heir", model.Addr().String(), "metadata: {creationTimestamp: '2026-01-01T00:00:00Z'}")
	x.Replace(nil, heir)
	_, found = x.Pod("a", model)
	assert.False(t, found)
	from, _ := x.Caller(model.Addr())
	assert.Equal(t, "b", from.Namespace)

	x.Replace(heir, pod(t, "b", "heir", model.Addr().String(), "status: {phase: Succeeded}"))
	_, found = x.Pod("a", model)
	assert.True(t, found)
}

func FuzzParse(f *testing.F) {
	f.Add(`{spec: {policyTypes: [Ingress], ingress: [{from: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.2/32]}}], ports: [{port: http}]}]}}`)
	f.Add(`{spec: {podSelector: {matchExpressions: [{key: app, operator: In}]}, policyTypes: [Ingress, Egress], egress: [{to: [{namespaceSelector: {}}]}]}}`)
	x, denial := cluster(f), &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "deny"}}
	denial.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
	x.Replace(nil, denial)
	f.Fuzz(func(t *testing.T, text string) {
		policy := &networkingv1.NetworkPolicy{}
		if yaml.Unmarshal([]byte(text), policy) != nil {
			return
		}
		policy.Namespace = "b"
		x.Replace(nil, policy)
		defer x.Replace(policy, nil)
		assert.Empty(t, admitted(t, x), "no policy opens a pod of another namespace")
	})
}
