package conversion_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/conversion"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/testing/property"
)

const older, newer = "serving.kserve.io/v1alpha1", "serving.kserve.io/v1alpha2"

func convert(t require.TestingT, text, version string) string {
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	data, err = conversion.Convert(data, version)
	require.NoError(t, err)
	return string(data)
}

func TestBothWays(t *testing.T) {
	const old = `
apiVersion: serving.kserve.io/v1alpha1
metadata: {name: m}
spec:
  model: {uri: u, criticality: Critical, lora: {adapters: [{uri: a}, {uri: b, criticality: Sheddable}, 7]}}
  template: {affinity: mistyped, terminationGracePeriodSeconds: 9007199254740993}
  router: {scheduler: {pool: {spec: {selector: {a: b}, targetPortNumber: 8000, extensionRef: {name: e, portNumber: 9002}}}}}`
	const current = `
apiVersion: serving.kserve.io/v1alpha2
metadata:
  name: m
  annotations:
    internal.serving.kserve.io/model-criticality: Critical
    internal.serving.kserve.io/lora-criticalities: '{"1":"Sheddable"}'
spec:
  model: {uri: u, lora: {adapters: [{uri: a}, {uri: b}, 7]}}
  template: {affinity: mistyped, terminationGracePeriodSeconds: 9007199254740993}
  router: {scheduler: {pool: {spec: {selector: {matchLabels: {a: b}}, targetPorts: [{number: 8000}], endpointPickerRef: {name: e, port: {number: 9002}}}}}}`
	assert.Equal(t, convert(t, current, newer), convert(t, old, newer))
	assert.Equal(t, convert(t, old, older), convert(t, current, older))
}

func TestQuantitiesBecomeStrings(t *testing.T) {
	assert.Contains(t, convert(t, `{apiVersion: `+older+`, spec: {prefill: {worker: {containers: [{resources: {limits: {cpu: 128, memory: lots}}}]}}}}`, newer),
		`{"cpu":"128","memory":"lots"}`)
}

func roundTrip(t *rapid.T, obj any, via, back string, asVia any) {
	data, err := json.Marshal(obj)
	require.NoError(t, err)
	between := convert(t, string(data), via)
	require.Empty(t, decode.Strict([]byte(between), asVia, nil), between)
	require.JSONEq(t, string(data), convert(t, between, back))
}

var (
	word   = rapid.StringMatching(`[a-z]{1,3}`)
	port   = rapid.Int32Range(1, 65535)
	labels = rapid.MapOfN(word, word, 0, 2)
	picker = rapid.Custom(func(t *rapid.T) v1alpha2.PickerReference {
		return v1alpha2.PickerReference{Name: "picker", FailureMode: rapid.SampledFrom([]string{"", "FailOpen"}).Draw(t, "mode")}
	})
)

func TestOlderRoundTrip(t *testing.T) {
	model := rapid.Custom(func(t *rapid.T) v1alpha1.LLMModelSpec {
		criticality := rapid.Ptr(rapid.SampledFrom([]string{"Critical", "Standard", "Sheddable"}), true)
		return v1alpha1.LLMModelSpec{URI: word.Draw(t, "uri"), Name: rapid.Ptr(word, true).Draw(t, "name"), Criticality: criticality.Draw(t, "criticality")}
	})
	property.Check(t, func(t *rapid.T) {
		svc := v1alpha1.LLMInferenceService{TypeMeta: metav1.TypeMeta{APIVersion: older}, ObjectMeta: metav1.ObjectMeta{Annotations: labels.Draw(t, "annotations")}}
		svc.Spec.Model, svc.Spec.Labels = model.Draw(t, "model"), labels.Draw(t, "labels")
		svc.Spec.Model.LoRA = &v1alpha1.LoRASpec{Adapters: rapid.SliceOfN(model, 0, 12).Draw(t, "adapters")}
		if rapid.Bool().Draw(t, "pool") {
			svc.Spec.Router = &v1alpha1.RouterSpec{Scheduler: &v1alpha1.SchedulerSpec{Pool: &v1alpha1.InferencePoolSpec{Spec: &v1alpha1.InferencePool{
				Selector: labels.Draw(t, "selector"), TargetPortNumber: port.Draw(t, "port"),
				ExtensionRef: v1alpha1.ExtensionRef{PickerReference: picker.Draw(t, "picker"), PortNumber: rapid.Ptr(port, true).Draw(t, "picker's port")},
			}}}}
		}
		roundTrip(t, svc, newer, older, &v1alpha2.LLMInferenceService{})
	})
}

func TestNewerRoundTrip(t *testing.T) {
	number := rapid.Map(port, func(n int32) v1alpha2.Port { return v1alpha2.Port{Number: n} })
	notes := rapid.SampledFrom([]map[string]string{
		nil, {"internal.serving.kserve.io/model-criticality": "Critical"}, {"internal.serving.kserve.io/model-criticality": "Urgent"},
		{"internal.serving.kserve.io/lora-criticalities": `{"1":"Standard"}`}, {"internal.serving.kserve.io/lora-criticalities": `not JSON`},
	})
	property.Check(t, func(t *rapid.T) {
		config := v1alpha2.LLMInferenceServiceConfig{TypeMeta: metav1.TypeMeta{APIVersion: newer}, ObjectMeta: metav1.ObjectMeta{Annotations: notes.Draw(t, "annotations")}}
		if adapters := rapid.IntRange(-1, 3).Draw(t, "adapters"); adapters >= 0 {
			config.Spec.Model.LoRA = &v1alpha2.LoRASpec{Adapters: make([]v1alpha2.LLMModelSpec, adapters)}
		}
		config.Spec.Router = &v1alpha2.RouterSpec{Scheduler: &v1alpha2.SchedulerSpec{Pool: &v1alpha2.InferencePoolSpec{Spec: &v1alpha2.InferencePool{
			Selector:          v1alpha2.PoolSelector{MatchLabels: labels.Draw(t, "selector")},
			TargetPorts:       rapid.SliceOfNDistinct(number, 1, 8, rapid.ID).Draw(t, "ports"),
			EndpointPickerRef: v1alpha2.EndpointPickerRef{PickerReference: picker.Draw(t, "picker"), Port: rapid.Ptr(number, true).Draw(t, "picker's port")},
		}}}}
		roundTrip(t, config, older, newer, &v1alpha1.LLMInferenceServiceConfig{})
	})
}

// TestEveryFieldSurvivesTheOlderVersion fills whole specs at random, so it also covers fields that are added later.
func TestEveryFieldSurvivesTheOlderVersion(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		svc := v1alpha2.LLMInferenceService{TypeMeta: metav1.TypeMeta{APIVersion: newer}}
		randfill.NewWithSeed(rapid.Int64().Draw(t, "seed")).NilChance(0.2).NumElements(1, 2).MaxDepth(14).Funcs(
			func(s *string, c randfill.Continue) { *s = fmt.Sprint("s", c.Int()) },
			func(q *resource.Quantity, c randfill.Continue) {
				*q = *resource.NewQuantity(c.Int63n(1<<40), resource.BinarySI)
			},
			func(n *json.Number, c randfill.Continue) { *n = json.Number(fmt.Sprint(c.Int31())) },
			func(n *intstr.IntOrString, c randfill.Continue) { *n = intstr.FromInt32(c.Int31()) },
			func(raw *runtime.RawExtension, _ randfill.Continue) {
				raw.Raw = []byte(`{"kind":"EndpointPickerConfig"}`)
			},
			// The schema requires these two.
			func(s *v1alpha2.PoolSelector, _ randfill.Continue) { s.MatchLabels = map[string]string{"a": "b"} },
			func(p *[]v1alpha2.Port, c randfill.Continue) {
				*p = []v1alpha2.Port{{Number: 1}, {Number: 2}}[c.Intn(2):]
			},
			// Both versions have these types from other projects.
			func(pod *corev1.PodSpec, _ randfill.Continue) { pod.Containers = []corev1.Container{{Name: "main"}} },
			func(*gatewayv1.HTTPRouteSpec, randfill.Continue) {},
			func(a *[]v1alpha2.LLMModelSpec, c randfill.Continue) {
				*a = make([]v1alpha2.LLMModelSpec, c.Intn(3))
				for i := range *a {
					c.Fill(&(*a)[i].Name)
					c.Fill(&(*a)[i].Confidential)
				}
			},
		).Fill(&svc.Spec)
		roundTrip(t, svc, older, newer, &v1alpha1.LLMInferenceService{})
	})
}
