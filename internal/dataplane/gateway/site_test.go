package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/apikey"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/testnet"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, &cluster, func() (*harness.Cluster, error) {
		return harness.StartCluster(manager.Definition{Name: Name}, harness.Options{})
	})
}

const first, second, outside = "192.0.2.1", "192.0.2.2", "192.0.2.99"

// A site is a gateway with two tenants. The test plays the managers and the engines.
type site struct {
	*harness.Harness
	a, b    *harness.Harness
	network *testnet.Network
	client  *http.Client
	adjust  []func(*Options)
	stop    map[string]func()
	records records

	// apiServer carries the replicas' connections to the API server, unless apiDown.
	apiServer *connrotation.Dialer
	apiDown   atomic.Bool
	hosts     atomic.Int32
}

type records struct {
	sync.Mutex
	bytes.Buffer
}

func (r *records) Write(p []byte) (int, error) {
	r.Lock()
	defer r.Unlock()
	return r.Buffer.Write(p)
}

func newSite(t *testing.T, adjust ...func(*Options)) *site {
	t.Parallel()
	s := &site{Harness: &harness.Harness{Cluster: cluster, T: t, Ctx: t.Context()}, network: testnet.New(), adjust: adjust, stop: map[string]func(){}}
	s.Namespace = s.NewNamespace("test-" + rand.String(8))
	s.a, s.b = s.In(s.NewNamespace(s.Namespace+"-a")), s.In(s.NewNamespace(s.Namespace+"-b"))
	s.client = &http.Client{Transport: &http.Transport{DialContext: s.network.DialFrom(outside), DisableKeepAlives: true}}
	s.apiServer = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if s.apiDown.Load() {
			return nil, errors.New("the API server is down")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})
	s.startReplica(first)
	return s
}

func (s *site) startReplica(address string) {
	addPod(s.Harness, address, offer.GatewayLabel+": 'true'")
	opts := DefaultOptions()
	opts.Namespace, opts.Address, opts.WatchNamespaces = s.Namespace, address, []string{s.Namespace, s.a.Namespace, s.b.Namespace}
	opts.Metrics.Addr, opts.ProbeAddr, opts.DrainPeriod, opts.ReportInterval, opts.Records = "0", "", 0, 50*time.Millisecond, &s.records
	opts.TotalsAddr = address + ":8083"
	opts.Balance.Dial = s.network.DialFrom(address)
	opts.Listen = func(network, at string) (net.Listener, error) {
		return s.network.Listen(network, address+strings.TrimPrefix(at, address))
	}
	for _, change := range s.adjust {
		change(&opts)
	}
	cfg := rest.CopyConfig(cluster.Env.Config)
	cfg.Dial = s.apiServer.DialContext
	ctx, cancel := context.WithCancel(s.Ctx)
	done := make(chan error, 1)
	go func() { done <- Run(ctx, cfg, opts) }()
	s.stop[address] = sync.OnceFunc(func() {
		cancel()
		assert.NoError(s.T, <-done)
	})
	s.T.Cleanup(s.stop[address])
	s.await(call{to: address}, http.StatusUnauthorized)
}

func addPod(in *harness.Harness, address, labels string) {
	pod := in.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %q, labels: {%s}}, spec: {containers: [{name: c, image: c}]}}`, address, labels))
	in.Report(pod, fmt.Sprintf(`{podIP: %s, podIPs: [{ip: %[1]s}], conditions: [{type: Ready, status: "True"}]}`, address))
}

// listen makes a pod with the label app, and returns its port 8000.
func (s *site) listen(in *harness.Harness, app string) (_ net.Listener, address string) {
	address = fmt.Sprint("192.0.2.", 100+s.hosts.Add(1))
	l, err := s.network.Listen("tcp", address+":8000")
	require.NoError(s.T, err)
	addPod(in, address, "app: "+app)
	return l, address
}

// run gives an app a pod that answers with handler.
func (s *site) run(in *harness.Harness, app string, handler http.HandlerFunc) (address string) {
	l, address := s.listen(in, app)
	mux := http.NewServeMux()
	mux.Handle("POST /", handler)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(l) }()
	s.T.Cleanup(func() { server.Close() })
	return address
}

func podsOf(app string) offer.Pods {
	return offer.Pods{Selector: map[string]string{"app": app}, Port: intstr.FromInt32(8000)}
}

// publish offers an app's pods. The model is m unless o names others.
func (s *site) publish(in *harness.Harness, app string, o offer.Offer) {
	if o.Revisions == nil {
		o.Revisions = []offer.Revision{{Pods: podsOf(app), Percent: 100}}
	}
	if o.Models == nil {
		o.Models = []string{"m"}
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: app}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	o.WriteOn(service)
	require.NoError(s.T, s.Admin.Create(s.Ctx, service))
}

// serve gives the tenant a the model m and the key k, and waits until the gateway knows both.
func (s *site) serve(handler http.HandlerFunc) (key string) {
	s.run(s.a, "m", handler)
	s.publish(s.a, "m", offer.Offer{})
	key = s.addKey(s.a, "k")
	s.await(call{key: key, method: http.MethodGet, path: "/v1/models/m"}, http.StatusOK)
	return key
}

const berthKind = "{apiVersion: berth.serving.kserve.io/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}"

func (s *site) addKey(in *harness.Harness, name string, fields ...string) string {
	key := apikey.New(client.ObjectKey{Namespace: in.Namespace, Name: name})
	in.Apply(fmt.Sprintf(berthKind, "APIKey", name, strings.Join(append(fields, fmt.Sprintf("hash: %q", apikey.Hash(key))), ", ")))
	return key
}

// answering is an engine that gives its name, with the request that it got, and counts ten tokens.
func answering(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		header, _ := json.Marshal(r.Header)
		fmt.Fprintf(w, `{"engine":%q,"uri":%q,"got":%s,"header":%s,"usage":{"prompt_tokens":7,"completion_tokens":3}}`, name, r.RequestURI, body, header)
	}
}

// A call is a chat with the model m through the first replica, unless it says otherwise.
type call struct {
	to, key, method, path, model, fields string
	header                               http.Header
}

func (s *site) open(ctx context.Context, c call) (*http.Response, error) {
	body := fmt.Sprintf(`{"model":%q%s}`, cmp.Or(c.model, "m"), c.fields)
	req, err := http.NewRequestWithContext(ctx, cmp.Or(c.method, http.MethodPost), "http://"+cmp.Or(c.to, first)+":8000"+cmp.Or(c.path, "/v1/chat/completions"), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, c.header)
	req.Header.Set("Authorization", "Bearer "+c.key)
	return s.client.Do(req)
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (r reply) get(path string) string { return gjson.Get(r.body, path).String() }

func (s *site) try(t require.TestingT, c call) reply {
	resp, err := s.open(s.Ctx, c)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return reply{resp.StatusCode, resp.Header, string(body)}
}

func (s *site) call(c call) reply { return s.try(s.T, c) }

// await repeats a call until it gets the status, with each of the texts.
func (s *site) await(c call, status int, texts ...string) (r reply) {
	s.T.Helper()
	testenv.Eventually(s.T, func(t *assert.CollectT) {
		r = s.try(t, c)
		assert.Equal(t, status, r.status, r.body)
		for _, text := range texts {
			assert.Contains(t, r.body, text)
		}
	})
	return r
}

// awaitUsage waits until the reports of the tenant a add up to want.
func (s *site) awaitUsage(want berthv1alpha1.Usage) {
	s.T.Helper()
	testenv.Eventually(s.T, func(c *assert.CollectT) {
		var reports berthv1alpha1.UsageReportList
		require.NoError(c, s.Admin.List(s.Ctx, &reports, client.InNamespace(s.a.Namespace)))
		var sum berthv1alpha1.Usage
		for _, report := range reports.Items {
			for _, row := range report.Rows {
				sum = sum.Plus(row.Usage)
			}
		}
		assert.Equal(c, want, sum)
	})
}
