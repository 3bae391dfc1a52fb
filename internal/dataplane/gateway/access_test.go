package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/apikey"
	"github.com/berth-serving/berth/internal/contract/offer"
)

func TestOnlyListedPathsAndSafeRequestsReachAnEngine(t *testing.T) {
	s := newSite(t)
	key := s.serve(answering("m"))
	got := s.await(call{key: key, path: "/v1/chat/completions?lora=other", header: http.Header{"X-Prefiller-Host-Port": {"victim:80"}, "Traceparent": {"t"}}}, http.StatusOK)
	assert.Equal(t, "/v1/chat/completions", got.get("uri"))
	assert.Equal(t, `["t"]`, got.get("header.Traceparent"))
	assert.NotRegexp(t, "victim|berth_", got.body)

	for want, c := range map[string]call{
		"404 unknown_url":        {path: "/v1/load_lora_adapter"},
		"404 unknown_url ":       {path: "/v1/chat/completions/../../pause"},
		"405 method_not_allowed": {method: http.MethodGet},
		"400 invalid_request":    {fields: `,"kv_transfer_params":{"remote_host":"h"}`},
		"404 model_not_found":    {model: "other"},
	} {
		c.key = key
		r := s.call(c)
		assert.Equal(t, strings.TrimSpace(want), fmt.Sprint(r.status, " ", r.get("error.code")))
	}
	assert.Equal(t, "error authentication_error", s.call(call{path: "/v1/messages"}).get("type")+" "+s.call(call{path: "/v1/messages"}).get("error.type"))
	assert.Equal(t, http.StatusOK, s.call(call{path: "/v1/messages", header: http.Header{"X-Api-Key": {key}}}).status)
}

func TestAKeysLife(t *testing.T) {
	s := newSite(t)
	old := s.serve(answering("m"))
	previous := func(until time.Time) string {
		return fmt.Sprintf("previous: {hash: %q, expiresAt: %q}", apikey.Hash(old), until.UTC().Format(time.RFC3339))
	}
	s.await(call{key: s.addKey(s.a, "k", previous(time.Now().Add(time.Hour)))}, http.StatusOK)
	assert.Equal(t, http.StatusOK, s.call(call{key: old}).status)
	s.addKey(s.a, "k", previous(time.Now()))
	s.await(call{key: old}, http.StatusUnauthorized, "expired")

	s.await(call{key: s.addKey(s.a, "k", "revoked: true")}, http.StatusUnauthorized, "revoked")
	s.await(call{key: s.addKey(s.a, "k", `expiresAt: "2020-01-01T00:00:00Z"`)}, http.StatusUnauthorized, "expired")
	s.await(call{key: s.addKey(s.a, "k", "models: [other]")}, http.StatusNotFound)
	assert.Contains(t, s.call(call{key: old}).body, "not valid")
}

func TestASharedModelNeverTakesAnothersName(t *testing.T) {
	s := newSite(t)
	mine, theirs := s.serve(answering("a")), s.addKey(s.b, "k")
	shared, impostor := offer.Qualify(s.a.Namespace, "m"), offer.Qualify(s.b.Namespace, "m")
	s.run(s.b, "m", answering("b"))
	s.publish(s.b, "m", offer.Offer{Models: []string{"m", shared, "adapter"}})
	s.await(call{key: theirs}, http.StatusOK, `"engine":"b"`)
	assert.Equal(t, http.StatusNotFound, s.call(call{key: theirs, model: shared}).status)

	s.a.Apply(fmt.Sprintf(berthKind, "ModelGrant", "g", "models: [m], namespaces: ["+s.b.Namespace+"]"))
	s.b.Apply(fmt.Sprintf(berthKind, "ModelGrant", "g", "models: [m], namespaces: ['*']"))
	borrowed := s.await(call{key: theirs, model: shared}, http.StatusOK, `"engine":"a"`, `"model":"m"`)
	s.await(call{key: mine, model: impostor}, http.StatusOK, `"engine":"b"`)
	own := s.await(call{key: mine}, http.StatusOK, `"engine":"a"`)
	assert.Equal(t, fmt.Sprintf(`["m",%q]`, impostor), s.call(call{key: mine, method: http.MethodGet, path: "/v1/models"}).get("data.#.id"))

	assert.Len(t, own.get("got.cache_salt"), 43)
	assert.NotEqual(t, own.get("got.cache_salt"), borrowed.get("got.cache_salt"))
	forged := s.call(call{key: theirs, model: shared, fields: fmt.Sprintf(`,"cache_salt":%q`, own.get("got.cache_salt"))})
	assert.NotEqual(t, own.get("got.cache_salt"), forged.get("got.cache_salt"))
	s.startReplica(second)
	assert.Equal(t, own.get("got.cache_salt"), s.call(call{to: second, key: mine}).get("got.cache_salt"))
}

func TestAServiceAccountNeedsTheGatewaysAudience(t *testing.T) {
	s := newSite(t)
	key := s.serve(answering("m"))
	account := s.a.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}")
	token := func(audience string) string {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}}}
		require.NoError(t, s.Admin.SubResource("token").Create(s.Ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.a.Namespace, Name: account.GetName()}}, request))
		return request.Status.Token
	}
	good, unused := token("berth-llm-gateway"), token("berth-llm-gateway")
	s.await(call{key: good}, http.StatusOK)
	assert.Equal(t, http.StatusUnauthorized, s.call(call{key: token("other")}).status)
	forged := call{key: good[:len(good)-8] + "AAAAAAAA"}
	assert.Equal(t, http.StatusUnauthorized, s.call(forged).status)
	for range 2 * reviewBurst {
		s.call(forged)
	}
	assert.Equal(t, http.StatusOK, s.call(call{key: token("berth-llm-gateway"), method: http.MethodGet, path: "/v1/models"}).status, "forged tokens hold up no real one")

	s.apiDown.Store(true)
	s.apiServer.CloseAll()
	assert.Equal(t, []int{http.StatusOK, http.StatusOK, http.StatusServiceUnavailable},
		[]int{s.call(call{key: key}).status, s.call(call{key: good}).status, s.call(call{key: unused}).status})
	s.apiDown.Store(false)
	s.awaitUsage(berthv1alpha1.Usage{Requests: 3, InputTokens: 21, OutputTokens: 9})
}

func TestOnlyAReplicaMayTellCounts(t *testing.T) {
	s := newSite(t)
	req, err := http.NewRequestWithContext(s.Ctx, http.MethodPost, "http://"+first+":8082/v1/news", strings.NewReader("[]"))
	require.NoError(t, err)
	_, err = s.client.Do(req) //nolint:bodyclose // There is no reply.
	assert.Error(t, err)
}

func TestACallerWithoutAKeyCannotHoldAConnection(t *testing.T) {
	s := newSite(t)
	c, err := s.network.DialFrom(outside)(s.Ctx, "tcp", first+":8000")
	require.NoError(t, err)
	defer c.Close()
	fmt.Fprint(c, "POST /v1/completions HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\n")
	require.NoError(t, c.SetReadDeadline(time.Now().Add(time.Minute)))
	reply, err := io.ReadAll(c)
	require.NoError(t, err)
	assert.Contains(t, string(reply), "401 Unauthorized")
}
