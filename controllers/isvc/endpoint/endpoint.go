// Package endpoint works out where an InferenceService takes predictions.
package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// ReasonNoREST is the reason of the error for a service that speaks only gRPC.
const ReasonNoREST = "UnsupportedProtocol"

// A Protocol is one of the two over REST.
type Protocol string

// The protocols.
const (
	V1 Protocol = "v1"
	V2 Protocol = "v2"
)

// URL returns where a model behind base takes predictions, or nothing if there is no base.
func (p Protocol) URL(base, model string) string {
	if base == "" {
		return ""
	}
	if base, model = strings.TrimRight(base, "/"), url.PathEscape(model); p == V2 {
		return base + "/v2/models/" + model + "/infer"
	}
	return base + "/v1/models/" + model + ":predict"
}

// Normalize makes svc what its callers see. A transformer that has only just been added gets no
// requests yet, so it has no say in the path.
func Normalize(svc *v1beta1.InferenceService) {
	manifest.Normalize(svc)
	if svc.Status.Components[v1beta1.TransformerComponent].URL == "" {
		svc.Spec.Transformer = nil
	}
}

// The keys of Facts. Status has the first two as annotations.
const (
	protocolsKey = "berth.serving.kserve.io/protocols"
	modelKey     = "berth.serving.kserve.io/model-name"
	versionKey   = "protocolVersion"
)

// Facts say how the spec's revision of a component is called. Runtime is the predictor's, and may be empty.
func Facts(svc *v1beta1.InferenceService, t v1beta1.ComponentType, runtime servingruntime.Runtime) map[string]string {
	alone, facts := *svc, map[string]string{}
	if t != v1beta1.TransformerComponent {
		alone.Spec.Transformer = nil
	}
	if model := svc.Spec.Predictor.Model; model != nil && t == v1beta1.PredictorComponent {
		facts[versionKey] = ptr.Deref(model.ProtocolVersion, string(V1))
	}
	facts[protocolsKey], facts[modelKey] = strings.Join(offered(&alone, runtime), ","), nameInSpec(&alone)
	return facts
}

// Publish puts in a service's status the Facts of the revision that takes its requests. Callers go
// by those, since the spec may describe a canary or a revision that was rolled back.
func Publish(status *serving.Status, facts map[string]string) {
	status.Annotations = labels.Merge(status.Annotations, labels.Set{protocolsKey: facts[protocolsKey], modelKey: facts[modelKey]})
	maps.DeleteFunc(status.Annotations, func(key, value string) bool { return value == "" && (key == protocolsKey || key == modelKey) })
}

// ProtocolOf returns the protocol in which a normalized service is called. Runtimes come from cache.
func ProtocolOf(ctx context.Context, cache client.Reader, svc *v1beta1.InferenceService) (Protocol, error) {
	names := strings.Split(svc.Status.Annotations[protocolsKey], ",")
	if names[0] == "" {
		var runtime servingruntime.Runtime
		if svc.Spec.Predictor.Model != nil && !servingruntime.IsAutomatic(svc) {
			all, err := servingruntime.List(ctx, cache, svc.Namespace)
			if err != nil {
				return "", err
			}
			runtime, _ = servingruntime.Select(svc, all) // The service itself reports a runtime that will not do.
		}
		names = offered(svc, runtime)
	}
	for _, name := range names {
		if protocol := Protocol(name); protocol == V1 || protocol == V2 {
			return protocol, nil
		}
	}
	return "", failure.Stall(ReasonNoREST, "InferenceService %s speaks %s, and neither v1 nor v2", svc.Name, strings.Join(names, " and "))
}

// offered returns the protocols of a service's spec, in order of preference.
func offered(svc *v1beta1.InferenceService, runtime servingruntime.Runtime) []string {
	var given string
	switch model, front := svc.Spec.Predictor.Model, transformer(svc); {
	case front != nil:
		given = env(front, "PROTOCOL")
	case model == nil:
		given = env(manifest.Parts(svc)[0].Server(), "PROTOCOL")
	case !servingruntime.IsAutomatic(svc) && runtime.Spec != nil && len(runtime.Spec.ProtocolVersions) > 0:
		return runtime.Spec.ProtocolVersions
	default:
		given = ptr.Deref(model.ProtocolVersion, "")
	}
	return []string{cmp.Or(given, string(V1))}
}

func transformer(svc *v1beta1.InferenceService) *corev1.Container {
	if t := svc.Spec.Transformer; t != nil && len(t.Containers) > 0 {
		return &t.Containers[0]
	}
	// One in the predictor's pod counts if it says what it speaks.
	if c := podspec.Container(svc.Spec.Predictor.Containers, v1beta1.TransformerContainer); env(c, "PROTOCOL") != "" {
		return c
	}
	return nil
}

// ModelName returns the name under which a normalized service knows its model.
func ModelName(svc *v1beta1.InferenceService) string {
	return cmp.Or(svc.Status.Annotations[modelKey], nameInSpec(svc))
}

func nameInSpec(svc *v1beta1.InferenceService) string {
	server := manifest.Parts(svc)[0].Server()
	return cmp.Or(nameFlag(transformer(svc)), env(server, "MLSERVER_MODEL_NAME"), nameFlag(server), svc.Name)
}

func env(c *corev1.Container, name string) string {
	if c == nil {
		return ""
	}
	return strings.TrimSpace(ptr.Deref(podspec.EnvVar(c, name), corev1.EnvVar{}).Value)
}

// nameFlag returns the last value of --model_name, as a server's own parser would.
func nameFlag(c *corev1.Container) string {
	if c == nil {
		return ""
	}
	for i, arg := range slices.Backward(c.Args) {
		name, joined := strings.CutPrefix(arg, "--model_name=")
		if separate := i > 0 && c.Args[i-1] == "--model_name"; (joined || separate) && !strings.Contains(name, "{{") {
			return name
		}
	}
	return ""
}

// Address returns the service's URL inside the cluster, or nothing.
func Address(svc *v1beta1.InferenceService) string {
	return ptr.Deref(svc.Status.Address, serving.Address{}).URL
}

// Unready says why a service is not ready, or returns nothing.
func Unready(svc *v1beta1.InferenceService) string {
	ready := ptr.Deref(svc.Status.Condition(serving.Ready), serving.Condition{})
	if svc.Status.IsTrue(serving.Ready) {
		return ""
	}
	return fmt.Sprintf("InferenceService %s is not ready: %s", svc.Name, cmp.Or(ready.Message, ready.Reason, "it is starting"))
}

// Changed reports whether an update of a service matters to those who call it.
func Changed(e event.UpdateEvent) bool {
	before, now := e.ObjectOld.(*v1beta1.InferenceService), e.ObjectNew.(*v1beta1.InferenceService)
	return before.Generation != now.Generation || before.UID != now.UID || before.Status.URL != now.Status.URL || Address(before) != Address(now) ||
		before.Status.Components[v1beta1.TransformerComponent].URL != now.Status.Components[v1beta1.TransformerComponent].URL ||
		!maps.Equal(before.Status.Annotations, now.Status.Annotations) ||
		before.Annotations[serving.WakeTimeoutAnnotation] != now.Annotations[serving.WakeTimeoutAnnotation] ||
		!equality.Semantic.DeepEqual(before.Status.Condition(serving.Ready), now.Status.Condition(serving.Ready))
}
