package llmisvc_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

type keyValue struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value,omitempty"`
}

// etcd calls the JSON gateway of the API server's store.
func (h *fixture) etcd(method string, request keyValue) (response struct{ Kvs []keyValue }) {
	body, err := json.Marshal(request)
	require.NoError(h.T, err)
	answer, err := http.Post(h.Env.ControlPlane.Etcd.URL.String()+"/v3/kv/"+method, "application/json", bytes.NewReader(body))
	require.NoError(h.T, err)
	defer answer.Body.Close()
	require.Equal(h.T, http.StatusOK, answer.StatusCode)
	require.NoError(h.T, json.NewDecoder(answer.Body).Decode(&response))
	return response
}

// TestStoredObjectsAreMigrated starts from what an older KServe left in etcd.
func TestStoredObjectsAreMigrated(t *testing.T) {
	h := start(t)
	key := []byte("/registry/serving.kserve.io/llminferenceserviceconfigs/" + h.Namespace + "/team")
	stored, err := h.Parse(config, older, spec("model: {uri: 'hf://a/b', criticality: Critical}"),
		`metadata: {uid: 6f1c1c5e-7d0b-4f4e-9a57-0c8f3f1f2a11, generation: 1, creationTimestamp: "2025-01-01T00:00:00Z"}`).MarshalJSON()
	require.NoError(t, err)
	h.etcd("put", keyValue{key, stored})
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Name = "llminferenceserviceconfigs.serving.kserve.io"
	h.Report(crd, "storedVersions: [v1alpha1, v1alpha2]")

	h.Restart()
	testenv.Eventually(t, func(c *assert.CollectT) {
		require.NoError(c, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(crd), crd))
		assert.Equal(c, []string{"v1alpha2"}, crd.Status.StoredVersions)
	})
	assert.Contains(t, string(h.etcd("range", keyValue{Key: key}).Kvs[0].Value), `{"apiVersion":"serving.kserve.io/v1alpha2"`)
	assert.Equal(t, "Critical", *harness.Await[v1alpha1.LLMInferenceServiceConfig](h, "team").Spec.Model.Criticality)
	h.serve(older)
}
