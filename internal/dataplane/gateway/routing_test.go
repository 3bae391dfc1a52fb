package gateway

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// engines counts which answer a number of calls.
func (s *site) engines(c call, calls int) map[string]int {
	counts := map[string]int{}
	for range calls {
		counts[s.call(c).get("engine")]++
	}
	return counts
}

func TestAGroupKeepsItsSharesAndItsName(t *testing.T) {
	s := newSite(t)
	key := s.addKey(s.a, "k")
	for _, member := range []struct {
		app, group string
		weight     int32
	}{{"a", "g", 3}, {"b", "g", 1}, {"newcomer", "", 0}} {
		s.run(s.a, member.app, answering(member.app))
		s.publish(s.a, member.app, offer.Offer{Models: []string{"m", member.app}, Group: member.group, Weight: member.weight, Path: "/openai"})
		s.await(call{key: key, model: member.app}, http.StatusOK, `"uri":"/openai/v1/chat/completions"`)
	}
	s.publish(s.a, "starting", offer.Offer{Models: []string{"m", "last"}, Group: "g", Weight: 100})
	s.await(call{key: key, method: http.MethodGet, path: "/v1/models/last"}, http.StatusOK)
	assert.Equal(t, map[string]int{"a": 30, "b": 10}, s.engines(call{key: key}, 40))

	var order string
	for i := range 4 { // Other changes in the namespace do not start the rotation anew.
		name := fmt.Sprint("other-", i)
		s.publish(s.a, name, offer.Offer{Models: []string{name}})
		s.await(call{key: key, method: http.MethodGet, path: "/v1/models/" + name}, http.StatusOK)
		order += s.call(call{key: key}).get("engine")
	}
	assert.Contains(t, order, "b")
}

func TestAPodThatTakesNoConnectionIsSkipped(t *testing.T) {
	s := newSite(t)
	dead, _ := s.listen(s.a, "m")
	require.NoError(t, dead.Close())
	assert.Equal(t, map[string]int{"m": 20}, s.engines(call{key: s.serve(answering("m"))}, 20))
}

func TestASleepingModelIsReachedThroughTheActivatorAlone(t *testing.T) {
	s := newSite(t)
	entry := func(address string) {
		s.a.Apply(fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [%s]}], ports: [{name: http, port: 8000}],
			metadata: {name: %[1]q, labels: {%q: entry, kubernetes.io/service-name: m}}}`, address, activation.Label))
	}
	entry(s.run(s.b, "victim", answering("victim")))
	entry(s.run(s.Harness, "activator", answering("activator")))
	s.publish(s.a, "m", offer.Offer{ActivatorPort: new("http")})
	c := call{key: s.addKey(s.a, "k")}
	asleep := s.await(c, http.StatusOK)
	assert.Equal(t, []string{s.a.Namespace + "/m", ""}, []string{asleep.get("header.Berth-Service.0"), asleep.get("header.Berth-Pod")})

	s.await(c, http.StatusOK, `"Berth-Pod":["`+s.run(s.a, "m", answering("m"))+`"]`)
	assert.Equal(t, map[string]int{"activator": 20}, s.engines(c, 20))
}

// A picker stands in for llm-d's. It chooses the pod that the request's field "want" names, or refuses without one.
type picker struct {
	extprocv3.UnimplementedExternalProcessorServer
}

func (picker) Process(stream extprocv3.ExternalProcessor_ProcessServer) error {
	var body []byte
	for complete := false; !complete; {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		body, complete = append(body, request.GetRequestBody().GetBody()...), request.GetRequestBody().GetEndOfStream()
	}
	want := gjson.GetBytes(body, "want").Str
	answers := []string{`{"immediateResponse": {"status": {"code": 429}}}`}
	if want == "failure" {
		return errors.New("out of order")
	} else if want != "" {
		answers = []string{
			fmt.Sprintf(`{"requestHeaders": {"response": {"headerMutation": {"setHeaders": [
				{"header": {"key": "x-gateway-destination-endpoint", "value": "%s:8000"}}, {"header": {"key": "x-prefiller-host-port", "value": "prefill"}}]}}}}`, want),
			fmt.Sprintf(`{"requestBody": {"response": {"bodyMutation": {"streamedResponse": {"body": %q, "endOfStream": true}}}}}`, base64.StdEncoding.EncodeToString(body)),
		}
	}
	for _, text := range answers {
		var answer extprocv3.ProcessingResponse
		if err := errors.Join(protojson.Unmarshal([]byte(text), &answer), stream.Send(&answer)); err != nil {
			return err
		}
	}
	<-stream.Context().Done()
	return nil
}

func selfSigned(t *testing.T, host string) (*tls.Config, string) {
	chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(chain, key)
	require.NoError(t, err)
	return &tls.Config{Certificates: []tls.Certificate{pair}}, string(chain)
}

func TestAServicesOwnPickerChoosesAmongItsPods(t *testing.T) {
	s := newSite(t)
	secure, _ := selfSigned(t, "picker")
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(secure)))
	extprocv3.RegisterExternalProcessorServer(server, picker{})
	l, _ := s.listen(s.a, "picker")
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	s.run(s.a, "m", answering("one"))
	two, victim, key := s.run(s.a, "m", answering("two")), s.run(s.b, "m", answering("victim")), s.addKey(s.a, "k")
	s.publish(s.a, "m", offer.Offer{Revisions: []offer.Revision{{Pods: podsOf("m"), Percent: 100, Picker: new(podsOf("picker"))}}})
	wanting := func(pod string) call {
		return call{key: key, fields: fmt.Sprintf(`,"want":%q,"padding":%q`, pod, strings.Repeat("x", 100<<10))}
	}

	s.await(wanting(two), http.StatusOK, `"X-Prefiller-Host-Port":["prefill"]`)
	assert.Equal(t, map[string]int{"two": 10}, s.engines(wanting(two), 10))
	assert.NotContains(t, s.engines(wanting(victim), 3), "victim")
	assert.Equal(t, http.StatusOK, s.call(wanting("failure")).status)
	assert.Equal(t, "model_busy", s.call(wanting("")).get("error.code"))
}

func TestAnEngineWithTLSIsChecked(t *testing.T) {
	s := newSite(t)
	secure, authority := selfSigned(t, "m.svc")
	l, _ := s.listen(s.a, "m")
	server := &http.Server{Handler: answering("m"), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(tls.NewListener(l, secure)) }()
	t.Cleanup(func() { server.Close() })
	s.publish(s.a, "m", offer.Offer{TLS: &offer.TLS{Authority: authority, ServerName: "m.svc"}})
	key := s.addKey(s.a, "k")
	s.await(call{key: key}, http.StatusOK)

	require.NoError(t, s.Admin.Delete(s.Ctx, harness.Await[corev1.Service](s.a, "m")))
	s.publish(s.a, "m", offer.Offer{TLS: &offer.TLS{Authority: authority, ServerName: "other.svc"}})
	s.await(call{key: key}, http.StatusServiceUnavailable)
}
