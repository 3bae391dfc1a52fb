package bundle

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestOnlyHarmlessTextIsKept(t *testing.T) {
	var object map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(`
metadata:
  name: iris
  labels: {team: fraud}
  annotations: {serving.kserve.io/stop: "true", berth.serving.kserve.io/template: '{"env": "PRIVATE"}', own: PRIVATE}
spec:
  fieldFromTheFuture: PRIVATE
  storageUri: https://user:PRIVATE@example.org/m.bin?sig=PRIVATE
  logger: {url: "http://sink/hooks/PRIVATE"}
  rollout: {samples: [{name: PRIVATE, body: {PRIVATE: [1]}}]}
  containers:
  - image: server:1
    command: [sh, -c, "serve --token PRIVATE"]
    args: [--api-key=PRIVATE, --api-key, -PRIVATE, -pPRIVATE, --verbose]
    env: [{name: HF_TOKEN, value: PRIVATE}]
    resources: {limits: {nvidia.com/gpu: "1"}}
    readinessProbe: {httpGet: {path: /health/PRIVATE, port: 80, httpHeaders: [{name: Authorization, value: PRIVATE}]}}
status:
  conditions:
  - {type: Ready, reason: ContainerCrashed, message: "it logged PRIVATE"}
  - {type: Scheduled, reason: Unschedulable, message: no node has a GPU}
  modelStatus: {lastFailureInfo: {reason: ModelLoadFailed, message: PRIVATE}}
  lastState: {terminated: {exitCode: 3, reason: Error, message: PRIVATE}}
`), &object))
	text, err := json.Marshal(redact(object))
	require.NoError(t, err)
	assert.NotContains(t, string(text), "PRIVATE")
	for _, kept := range []string{
		`"iris"`, `"team":"fraud"`, `stop":"true"`, "example.org/m.bin", "server:1", "--api-key=", "--verbose", "HF_TOKEN", `gpu":"1"`,
		"ContainerCrashed", "no node has a GPU", `"exitCode":3`,
	} {
		assert.Contains(t, string(text), kept)
	}
}

func TestAddressesLoseTheirCredentials(t *testing.T) {
	for text, want := range map[string]string{
		"s3://a:b@c@host/m":                       "s3://(omitted)@host/m",
		"https://key:se/cret@host:9000/m":         "https://(omitted)@host:9000/(omitted)",
		`Get "https://host/m?token=t": refused`:   `Get "https://host/(omitted)": refused`,
		"oci://registry/m@sha256:0a1b2c":          "oci://registry/m@sha256:0a1b2c",
		`env[0].value: Invalid value: "t": wrong`: "env[0].value: Invalid value: (omitted)",
	} {
		assert.Equal(t, want, scrub(text))
	}
}

func TestALogKeepsWhatTellsOfTheProgram(t *testing.T) {
	assert.Equal(t, `{"cause":"(omitted)","error":"Get https://host/(omitted) failed","level":"error","msg":"Reconciler error"}
panic: nil map
`, string(redactLog(`{"level":"error","msg":"Reconciler error","error":"Get https://host/?sig=PRIVATE failed","cause":"PRIVATE"}
{"level":"debug","msg":"the canary answered PRIVATE"}
{"level":"info","msg":"usage","key":"PRIVATE"}
panic: nil map
{"level":"info","msg":"a line that was cut PRIVATE`)))
}
