package activator

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/testnet"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, &cluster, func() (*harness.Cluster, error) {
		return harness.StartCluster(manager.Definition{Name: Name}, harness.Options{Addons: []string{"ScaledObject"}})
	})
}

const leader, follower, pod, caller = "192.0.2.1", "192.0.2.2", "192.0.2.10", "192.0.2.99"

// A site is a namespace with two replicas, the Service m, and a pod that answers once it is listed.
// The test plays the manager and Kubernetes' controllers.
type site struct {
	*harness.Harness
	network *testnet.Network
	caller  *http.Client
	stop    map[string]func()
	adjust  []func(*Options)
	// tenant is a second namespace that the replicas serve.
	tenant *site
	// release lets the pod answer requests for /slow.
	release func()
}

func newSite(t *testing.T, scale activation.Scale, adjust ...func(*Options)) *site {
	t.Parallel()
	s := &site{Harness: &harness.Harness{Cluster: cluster, T: t, Ctx: t.Context()}, network: testnet.New(), stop: map[string]func(){}, adjust: adjust}
	s.Namespace = s.NewNamespace("test-" + rand.String(8))
	s.caller = s.callFrom(caller)
	s.tenant = &site{Harness: &harness.Harness{Cluster: cluster, T: t, Ctx: t.Context()}, network: s.network, caller: s.caller}
	s.tenant.Namespace = s.NewNamespace(s.Namespace + "-tenant")
	s.addPod("m", pod)
	s.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: m}, spec: {replicas: 0, selector: {matchLabels: {app: m}},
		template: {metadata: {labels: {app: m}}, spec: {containers: [{name: m, image: m}]}}}}`)
	s.offer("m", s.Namespace, scale)
	s.Endpoints("m-pods", activation.RolePods)
	s.Endpoints("activator", activation.RoleReplicas, leader, follower)
	s.startReplica(leader)
	s.startReplica(follower)
	s.startPod()
	return s
}

func (s *site) callFrom(address string) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: s.network.DialFrom(address), DisableKeepAlives: true}}
}

// addPod adds a pod whose label app is its name.
func (s *site) addPod(name, address string) client.Object {
	p := s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: {containers: [{name: c, image: c}]}}`, name))
	s.Report(p, fmt.Sprintf("{podIP: %s, podIPs: [{ip: %[1]s}]}", address))
	return p
}

func (s *site) offer(name, installation string, scale activation.Scale) {
	config, err := json.Marshal(activation.ServiceConfig{Installation: installation, Pods: "m-pods", Scale: scale})
	require.NoError(s.T, err)
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {%q: front}, annotations: {%q: %q}},
		spec: {selector: {app: m, %[2]q: diverted}, ports: [{port: 80, targetPort: 8080}]}}`, name, activation.Label, activation.ConfigAnnotation, config))
}

func (s *site) startReplica(address string) {
	opts := DefaultOptions()
	opts.Namespace, opts.Address, opts.WatchNamespaces, opts.Metrics.Addr, opts.ProbeAddr = s.Namespace, address, []string{s.Namespace, s.tenant.Namespace}, "0", ""
	opts.Tick, opts.ScaleDownDelay, opts.DrainPeriod = 20*time.Millisecond, 200*time.Millisecond, 0
	opts.TotalsAddr = address + ":8083"
	opts.Listen, opts.Dial = s.network.Listen, s.network.DialFrom(address)
	for _, change := range s.adjust {
		change(&opts)
	}
	ctx, cancel := context.WithCancel(s.Ctx)
	done := make(chan error, 1)
	go func() { done <- Run(ctx, cluster.AsManager(), opts) }()
	s.stop[address] = sync.OnceFunc(func() {
		cancel()
		assert.NoError(s.T, <-done)
	})
	s.T.Cleanup(s.stop[address])
}

func (s *site) startPod() {
	l, err := s.network.Listen("tcp", pod+":8080")
	require.NoError(s.T, err)
	released := make(chan struct{})
	s.release = sync.OnceFunc(func() { close(released) })
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			<-released
		}
	})}
	go func() { _ = server.Serve(l) }()
	s.T.Cleanup(func() {
		s.release()
		server.Close()
	})
}

// awaitURLs waits until the Service leads to exactly these replicas, and returns the URL of each.
func (s *site) awaitURLs(service string, replicas ...string) (urls map[string]string) {
	s.T.Helper()
	testenv.Eventually(s.T, func(c *assert.CollectT) {
		var list discoveryv1.EndpointSliceList
		require.NoError(c, s.Admin.List(s.Ctx, &list, client.InNamespace(s.Namespace),
			client.MatchingLabels{activation.Label: activation.RoleEntry, discoveryv1.LabelServiceName: service}))
		var found []string
		urls = map[string]string{}
		for _, slice := range list.Items {
			address := activation.EntryAddress(&slice)
			found, urls[address] = append(found, address), fmt.Sprintf("http://%s:%d", address, *slice.Ports[0].Port)
		}
		assert.ElementsMatch(c, replicas, found)
	})
	return urls
}

func (s *site) post(url string) <-chan reply { return post(s.Ctx, s.caller, url, "") }

func (s *site) awaitCount(want int32) *appsv1.Deployment {
	s.T.Helper()
	return harness.Await(s, "m", func(c *assert.CollectT, d *appsv1.Deployment) { assert.Equal(c, want, *d.Spec.Replicas) })
}

func idleFor(d time.Duration) activation.Scale {
	scale := sleeper.Scale
	scale.Idle.Duration = d
	return scale
}

func TestReplicasWakeAWorkloadOnceAndAgreeOnItsSleep(t *testing.T) {
	s := newSite(t, idleFor(time.Millisecond))
	urls, asleep := s.awaitURLs("m", leader, follower), s.awaitCount(0)
	slow := s.post(urls[follower] + "/slow")
	s.awaitCount(1)
	s.Endpoints("m-pods", activation.RolePods, pod)
	// Between these, the leader by itself is idle for long enough.
	for range 20 {
		assert.Equal(t, ok(""), <-s.post(urls[leader]))
		s.Endpoints("m-pods", activation.RolePods, pod)
	}
	assert.Equal(t, asleep.Generation+1, s.awaitCount(1).Generation)
	s.release()
	assert.Equal(t, ok(""), <-slow)
	s.awaitCount(0)
	s.Endpoints("m-pods", activation.RolePods)

	var replies []<-chan reply
	for range 20 {
		replies = append(replies, s.post(urls[leader]), s.post(urls[follower]))
	}
	s.offer("m", s.Namespace, idleFor(time.Hour))
	assert.Equal(t, asleep.Generation+3, s.awaitCount(1).Generation)
	assert.Equal(t, http.StatusForbidden, (<-s.post("http://" + leader + ":8082/v1/usage")).status, "a caller is no replica")
	s.Endpoints("m-pods", activation.RolePods, pod)
	for _, got := range replies {
		assert.Equal(t, ok(""), <-got)
	}
}

func TestTheLoadOfBothReplicasSetsTheCount(t *testing.T) {
	scale := sleeper.Scale
	scale.Metric, scale.PerPod, scale.Min, scale.Max = serving.Concurrency, 2, 1, 9
	s := newSite(t, scale)
	urls := s.awaitURLs("m", leader, follower)
	s.awaitCount(1)
	s.Endpoints("m-pods", activation.RolePods, pod)
	for range 4 {
		s.post(urls[leader] + "/slow")
		s.post(urls[follower] + "/slow")
	}
	s.awaitCount(4)
	s.release()
	s.awaitCount(1)
}

func TestTheOtherReplicaTakesOver(t *testing.T) {
	s := newSite(t, idleFor(time.Millisecond))
	before := s.awaitURLs("m", leader, follower)
	s.stop[leader]()
	s.startReplica(leader)
	testenv.Eventually(t, func(c *assert.CollectT) {
		conn, err := s.network.DialFrom(caller)(s.Ctx, "tcp", before[leader][len("http://"):])
		require.NoError(c, err, "a restarted container opens the port that it had")
		conn.Close()
	})

	s.stop[leader]()
	s.Endpoints("activator", activation.RoleReplicas, follower)
	held := s.post(s.awaitURLs("m", follower)[follower])
	s.awaitCount(1)
	s.Endpoints("m-pods", activation.RolePods, pod)
	assert.Equal(t, ok(""), <-held)
	s.awaitCount(0)
}

func TestKEDAIsAskedAndKeepsTheCount(t *testing.T) {
	scale := idleFor(time.Millisecond)
	scale.Target.Kind = activation.ScaledObject
	s := newSite(t, scale)
	s.Apply(`{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: m}, spec: {scaleTargetRef: {name: m}, triggers: [{type: cron, metadata: {}}]}}`)
	forced := func(want string) func(*assert.CollectT, *kedav1.ScaledObject) {
		return func(c *assert.CollectT, o *kedav1.ScaledObject) {
			assert.Equal(c, want, o.Annotations[forceAnnotation])
		}
	}
	held := s.post(s.awaitURLs("m", leader, follower)[follower] + "/slow")
	harness.Await(s, "m", forced("true"))
	s.Endpoints("m-pods", activation.RolePods, pod)
	s.release()
	assert.Equal(t, ok(""), <-held)
	harness.Await(s, "m", forced(""))
	assert.EqualValues(t, 1, s.awaitCount(0).Generation)
}

func TestHandBackNeedsNoManager(t *testing.T) {
	s := newSite(t, idleFor(time.Hour))
	s.offer("foreign", "another-installation", activation.Scale{})
	s.Endpoints("m", activation.RoleFront)
	s.awaitURLs("m", leader, follower)
	s.Apply(policy)
	s.awaitExtensions(1)
	config, err := json.Marshal(activation.ServiceConfig{Installation: s.Namespace, Pods: "m-pods", Scale: idleFor(time.Hour), TargetPorts: map[int32]intstr.IntOrString{80: intstr.FromInt32(8080)}})
	require.NoError(t, err)
	s.Patch(harness.Await[corev1.Service](s, "m"), fmt.Sprintf("{metadata: {annotations: {%q: %q}}, spec: {ports: [{port: 80, targetPort: 20000}]}}", activation.ConfigAnnotation, config))
	done := make(chan error, 1)
	go func() {
		done <- HandBack{Namespace: s.Namespace, Service: "activator", WakeTimeout: time.Minute}.Run(s.Ctx, cluster.Env.Config)
	}()
	s.awaitCount(1)
	harness.Await(s, "m", func(c *assert.CollectT, svc *corev1.Service) {
		assert.Equal(c, map[string]string{"app": "m"}, svc.Spec.Selector)
		assert.EqualValues(c, 8080, svc.Spec.Ports[0].TargetPort.IntVal)
	})
	s.awaitURLs("m", leader, follower) // until the Service leads to a pod
	s.Endpoints("m", activation.RoleFront, pod)
	require.NoError(t, <-done)
	s.awaitURLs("m")
	s.awaitURLs("foreign")
	s.awaitExtensions(0)
	assert.Contains(t, harness.Await[corev1.Service](s, "foreign").Spec.Selector, activation.Label)
}

func TestASliceIsNamedAfterItsWholeService(t *testing.T) {
	s, name := newSite(t, activation.Scale{}), strings.Repeat("m", 63)
	s.offer(name, s.Namespace, activation.Scale{})
	s.awaitURLs(name, leader, follower)
	var list discoveryv1.EndpointSliceList
	require.NoError(t, s.Admin.List(s.Ctx, &list, client.InNamespace(s.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: name}))
	for _, slice := range list.Items {
		assert.Regexp(t, "^"+name, slice.Name)
	}
}

func TestAHeldRequestOutlastsTheNameOfItsPort(t *testing.T) {
	s := newSite(t, idleFor(time.Hour))
	urls := s.awaitURLs("m", leader, follower)
	held := s.post(urls[leader])
	s.awaitCount(1)
	s.Patch(harness.Await[corev1.Service](s, "m"), "spec: {ports: [{port: 80, name: http}]}")
	s.Patch(s.Endpoints("m-pods", activation.RolePods), "{ports: [{port: 8080, name: http}], endpoints: [{addresses: ["+pod+"]}]}")
	assert.Equal(t, ok(""), <-held)
	assert.Equal(t, urls, s.awaitURLs("m", leader, follower))
}

func TestAServiceThatSelectsItsPodsDoesNotSleep(t *testing.T) {
	s := newSite(t, idleFor(time.Nanosecond))
	s.Patch(harness.Await[corev1.Service](s, "m"), fmt.Sprintf("spec: {selector: {%q: null}}", activation.Label))
	s.Endpoints("m-pods", activation.RolePods, pod)
	// A replica sees Services in order, so an EndpointSlice for a later one shows that it has seen the edit.
	s.offer("later", s.Namespace, activation.Scale{})
	s.awaitURLs("later", leader, follower)
	// With a pod and no request for the idle time, only the missing config is a reason to refuse.
	peer := &http.Client{Transport: &http.Transport{DialContext: s.network.DialFrom(leader), DisableKeepAlives: true}}
	require.Equal(t, ok(""), <-s.post(s.awaitURLs("m", leader, follower)[follower]))
	for range 20 {
		hold, err := http.NewRequestWithContext(s.Ctx, http.MethodPut, "http://"+follower+":8082/v1/seals/"+s.Namespace+"/m", nil)
		require.NoError(t, err)
		require.Equal(t, http.StatusConflict, send(peer, hold).status)
	}
}

func TestAHeldCallSendsLittleOfItsBody(t *testing.T) {
	s := newSite(t, activation.Scale{})
	conn, err := s.network.DialFrom(caller)(s.Ctx, "tcp", s.awaitURLs("m", leader, follower)[leader][len("http://"):])
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, http2.ClientPreface)
	require.NoError(t, err)
	settings, err := http2.NewFramer(nil, conn).ReadFrame()
	require.NoError(t, err)
	window, _ := settings.(*http2.SettingsFrame).Value(http2.SettingInitialWindowSize)
	assert.EqualValues(t, heldBody, window)
}

func TestBadOptionsAreNamed(t *testing.T) {
	opts := DefaultOptions()
	opts.MaxHeld, opts.FirstPort, opts.IdleTimeout, opts.MemoryLimit = 0, 70000, -1, 512
	err := Run(t.Context(), nil, opts)
	for _, name := range []string{"POD_IP", "POD_NAMESPACE", "--max-held", "--first-port", "--idle-timeout", "--memory-limit"} {
		assert.ErrorContains(t, err, name)
	}
}
