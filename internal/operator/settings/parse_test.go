package settings_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/testing/property"
)

var installation = settings.Installation{Namespace: "kserve", ClusterDomain: "cluster.local", InitializerImage: "ours:1"}

func TestAbsentAndEmptyKeysKeepTheDefaults(t *testing.T) {
	for _, data := range []map[string]string{nil, {"ingress": " \n", "deploy": "{}", "_example": "# not JSON", "storageInitializer": `{"image": "", "later": 1}`}} {
		got, faults := settings.Parse(installation, data)
		assert.Empty(t, faults)
		assert.Equal(t, settings.Defaults(installation), got)
	}
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	got, faults := settings.Parse(installation, map[string]string{
		"deploy":             `{"defaultDeploymentMode": " Serverless", "deploymentRolloutStrategy": {"defaultRollout": {"maxSurge": "1", "maxUnavailable": 0}}}`,
		"ingress":            "\uFEFF{\r\n\"enableGatewayApi\": \"True\",\r\n\"ingressDomain\": \"Models.Example.org/ \", \"urlScheme\": \"HTTPS://\"}\r\n",
		"storageInitializer": `{"cpuLimit": 2, "uidModelcar": "1000"}`,
		"security":           "{}",
	})
	require.Empty(t, faults)
	surge, unavailable := got.Deploy.RollingUpdate()
	assert.Equal(t, []intstr.IntOrString{intstr.FromInt32(1), intstr.FromInt32(0)}, []intstr.IntOrString{surge, unavailable})
	assert.Equal(t, v1beta1.Knative, got.Deploy.DefaultMode)
	assert.True(t, bool(got.Ingress.EnableGatewayAPI))
	assert.Equal(t, "https://models.example.org", got.Ingress.URLScheme+"://"+got.Ingress.Domain)
	assert.Equal(t, settings.Resources{CPURequest: "100m", CPULimit: "2", MemoryRequest: "100Mi", MemoryLimit: "1Gi"}, got.StorageInitializer.Resources)
	assert.EqualValues(t, 1000, *got.StorageInitializer.ModelcarUID.Count())
	assert.False(t, bool(got.Security.MountServiceAccountToken))
}

func TestFaultsNameTheFieldAndTheRemedy(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{"ingress", "{\n\"a\": 1\n\"b\": 2}", "ingress: not valid JSON: line 3"},
		{"ingress", `{"enableGatewayApi": "yes"}`, "ingress.enableGatewayApi: Invalid value: must be true or false"},
		{"ingress", `{"enableGatewayApi": true, "kserveIngressGateway": "gateway"}`, "must be <namespace>/<name>"},
		{"ingress", `{"ingressDomain": "https://a.example"}`, "with no scheme or port"},
		{"ingress", `{"additionalIngressDomains": "a.example"}`, "ingress.additionalIngressDomains: Invalid value: must be a list"},
		{"ingress", `{"domainTemplate": "{{ .Title }}"}`, "ingress.domainTemplate"},
		{"ingress", `{"pathTemplate": "serving/{{ .Name }}"}`, "is not a path such as"},
		{"deploy", `{"defaultDeploymentMode": "standard"}`, `supported values: "Standard"`},
		{"storageInitializer", `{"memoryLimit": "1 GB"}`, "storageInitializer.memoryLimit"},
		{"inferenceService", `{"resource": {"cpuRequest": "4"}}`, "must not exceed cpuLimit, which is 1"},
		{"autoscaler", `{"scaleUpStabilizationWindowSeconds": "5s"}`, "must be a whole number"},
		{"service", "true", "service: Invalid value: must be an object"},
	} {
		_, faults := settings.Parse(installation, map[string]string{tc.key: tc.value})
		assert.Len(t, faults, 1, tc.value)
		assert.ErrorContains(t, faults[tc.key], tc.want)
	}
}

func TestOneKeyNeverAffectsAnother(t *testing.T) {
	fields := rapid.MapOf(
		rapid.SampledFrom([]string{"ingressDomain", "additionalIngressDomains", "domainTemplate", "pathTemplate", "enableGatewayApi", "kserveIngressGateway", "urlScheme"}),
		rapid.SampledFrom([]any{nil, true, 0, 1.5, "", " ", "a/b", "/a", "a.example", "{{", "{{.Name}}", []any{}, []any{"b.example", nil}, map[string]any{}}))
	property.Check(t, func(t *rapid.T) {
		data, err := json.Marshal(fields.Draw(t, "fields"))
		require.NoError(t, err)
		got, faults := settings.Parse(installation, map[string]string{"ingress": string(data[:len(data)-rapid.IntRange(0, 1).Draw(t, "cut")])})
		if faults["ingress"] == nil {
			require.NotEmpty(t, got.Ingress.Domain)
			require.NotEmpty(t, got.Ingress.DomainTemplate)
		} else {
			require.ErrorContains(t, faults["ingress"], "ingress")
		}
		want := settings.Defaults(installation)
		want.Ingress = got.Ingress
		require.Equal(t, want, got)
	})
}

func TestFieldsMayBeInAnyLetterCase(t *testing.T) {
	got, faults := settings.Parse(installation, map[string]string{
		"ingress": `{"IngressDomain": "corp.org", "ENABLEGATEWAYAPI": true}`, "credentials": `{"S3": {"S3Endpoint": "s3.corp.org"}}`,
	})
	require.Empty(t, faults)
	assert.Equal(t, "corp.org", got.Ingress.Domain)
	assert.True(t, bool(got.Ingress.EnableGatewayAPI))
	assert.EqualValues(t, "s3.corp.org", got.Credentials.S3.Endpoint)

	_, faults = settings.Parse(installation, map[string]string{"ingress": `{"IngressDomain": ["corp.org"]}`})
	assert.ErrorContains(t, faults["ingress"], "ingressDomain")
}
