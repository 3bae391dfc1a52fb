// Package servingruntime chooses a model's runtime, and validates both kinds of runtime.
package servingruntime

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/decode"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// Reasons of the errors that Select returns. The first three are also values of lastFailureInfo.reason.
const (
	ReasonNotFound    = string(v1beta1.RuntimeNotRecognized)
	ReasonDisabled    = string(v1beta1.RuntimeDisabled)
	ReasonUnsupported = string(v1beta1.NoSupportingRuntime)
	ReasonInvalid     = "InvalidRuntime"
)

// protocols are in order of preference.
var protocols = []string{"v1", "v2", "grpc-v1", "grpc-v2"}

// A Runtime is a ServingRuntime, or with no namespace a ClusterServingRuntime. It may share memory
// with the cache, so do not change it.
type Runtime struct {
	*metav1.ObjectMeta
	Spec *v1alpha1.ServingRuntimeSpec
}

// From returns the Runtime that obj is, or false if obj is of another kind.
func From(obj client.Object) (Runtime, bool) {
	switch obj := obj.(type) {
	case *v1alpha1.ServingRuntime:
		return Runtime{&obj.ObjectMeta, &obj.Spec}, true
	case *v1alpha1.ClusterServingRuntime:
		return Runtime{&obj.ObjectMeta, &obj.Spec}, true
	}
	return Runtime{}, false
}

// IsCluster reports whether r is a ClusterServingRuntime.
func (r Runtime) IsCluster() bool { return r.Namespace == "" }

// IsBuiltIn reports whether one of Berth's charts installed r.
func (r Runtime) IsBuiltIn() bool { return r.IsCluster() && r.Labels[serving.BuiltInLabel] == r.Name }

func (r Runtime) String() string {
	if r.IsCluster() {
		return "ClusterServingRuntime " + r.Name
	}
	return "ServingRuntime " + r.Name
}

// ServerType names the server, which decides the defaults that a service gets.
func (r Runtime) ServerType() string {
	return cmp.Or(r.Annotations[v1alpha1.ServerTypeAnnotation], map[string]string{
		"kserve-mlserver": "mlserver", "kserve-torchserve": "torchserve", "kserve-tritonserver": "tritonserver",
		"kserve-tensorflow-serving": "tensorflow-serving", "kserve-huggingfaceserver": "huggingfaceserver", "kserve-vllmserver": "vllmserver",
	}[r.Name])
}

// List returns the ServingRuntimes of namespace, if one is given, and then all ClusterServingRuntimes.
func List(ctx context.Context, cache client.Reader, namespace string) (all []Runtime, err error) {
	var local v1alpha1.ServingRuntimeList
	var cluster v1alpha1.ClusterServingRuntimeList
	if namespace != "" {
		err = cache.List(ctx, &local, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	}
	if err := cmp.Or(err, cache.List(ctx, &cluster, client.UnsafeDisableDeepCopy)); err != nil {
		return nil, fmt.Errorf("listing runtimes: %w", err)
	}
	for i := range local.Items {
		all = append(all, Runtime{&local.Items[i].ObjectMeta, &local.Items[i].Spec})
	}
	for i := range cluster.Items {
		all = append(all, Runtime{&cluster.Items[i].ObjectMeta, &cluster.Items[i].Spec})
	}
	return all, nil
}

// Select returns the runtime for a service's model, from those that List returned.
func Select(svc *v1beta1.InferenceService, all []Runtime) (chosen Runtime, err error) {
	if name := strings.TrimSpace(ptr.Deref(svc.Spec.Predictor.Model.Runtime, "")); name != "" {
		chosen, err = named(svc, name, all)
	} else {
		chosen, err = automatic(svc, all)
	}
	if err != nil {
		return Runtime{}, err
	}
	if fault := decode.Fault(chosen); fault != nil {
		return Runtime{}, failure.Stall(ReasonInvalid, "fix %s: %v", chosen, fault)
	}
	return chosen, nil
}

func named(svc *v1beta1.InferenceService, name string, all []Runtime) (Runtime, error) {
	i := slices.IndexFunc(all, func(r Runtime) bool { return r.Name == name })
	if i < 0 {
		return Runtime{}, failure.Stall(ReasonNotFound,
			"there is no ServingRuntime %q in this namespace and no such ClusterServingRuntime; create it, or correct spec.predictor.model.runtime", name)
	}
	r, model := all[i], svc.Spec.Predictor.Model
	switch {
	case ptr.Deref(r.Spec.Disabled, false):
		return r, failure.Stall(ReasonDisabled, "%s is disabled; enable it, or name another in spec.predictor.model.runtime", r)
	case len(r.entries(model.ModelFormat)) == 0:
		return r, failure.Stall(ReasonUnsupported, "%s does not list %s in its supportedModelFormats", r, describe(model.ModelFormat))
	case model.ProtocolVersion != nil && !r.speaks(*model.ProtocolVersion):
		return r, failure.Stall(ReasonUnsupported, "%s speaks only %s; change spec.predictor.model.protocolVersion",
			r, strings.Join(r.Spec.ProtocolVersions, " and "))
	}
	return r, nil
}

func automatic(svc *v1beta1.InferenceService, all []Runtime) (Runtime, error) {
	model, kept := svc.Spec.Predictor.Model, keptRuntime(svc)
	if err := awaitRestored(svc, kept, all); err != nil {
		return Runtime{}, err
	}
	var candidates []Runtime
	var passedOver []string
	for _, r := range all {
		if len(r.entries(model.ModelFormat)) == 0 {
			continue
		}
		if why := r.unfit(&svc.Spec.Predictor); why != "" {
			passedOver = append(passedOver, r.Name+" "+why)
		} else if r.ref() == kept {
			return r, nil
		} else {
			candidates = append(candidates, r)
		}
	}
	if len(candidates) > 0 {
		return slices.MinFunc(candidates, func(a, b Runtime) int {
			order, _ := rank(a, b, model.ModelFormat.Name)
			return order
		}), nil
	}
	if len(passedOver) == 0 {
		return Runtime{}, failure.Stall(ReasonUnsupported,
			"no runtime lists %s; check spec.predictor.model.modelFormat, or install a runtime for it", describe(model.ModelFormat))
	}
	slices.Sort(passedOver)
	return Runtime{}, failure.Stall(ReasonUnsupported, "no runtime can be chosen for %s: %s",
		describe(model.ModelFormat), strings.Join(passedOver, "; "))
}

// unfit says why r, which lists the predictor's format, is not chosen automatically, or returns "".
func (r Runtime) unfit(p *v1beta1.PredictorSpec) string {
	autoSelects := func(f v1alpha1.SupportedModelFormat) bool { return ptr.Deref(f.AutoSelect, false) }
	switch protocol := ptr.Deref(p.Model.ProtocolVersion, "v1"); {
	case ptr.Deref(r.Spec.Disabled, false):
		return "is disabled"
	case ptr.Deref(r.Spec.MultiModel, false):
		return "is for ModelMesh"
	case !slices.ContainsFunc(r.entries(p.Model.ModelFormat), autoSelects):
		return "must be named in model.runtime"
	case !r.speaks(protocol):
		return fmt.Sprintf("needs model.protocolVersion %s, not %s", strings.Join(r.Spec.ProtocolVersions, " or "), protocol)
	case r.Spec.WorkerSpec != nil && p.WorkerSpec == nil:
		return "needs a workerSpec"
	case r.Spec.WorkerSpec == nil && p.WorkerSpec != nil:
		return "has no workerSpec"
	}
	return ""
}

func (r Runtime) entries(format v1beta1.ModelFormat) (matching []v1alpha1.SupportedModelFormat) {
	for _, f := range r.Spec.SupportedModelFormats {
		if f.Name == format.Name && (format.Version == nil || ptr.Equal(format.Version, f.Version)) {
			matching = append(matching, f)
		}
	}
	return matching
}

func (r Runtime) speaks(protocol string) bool {
	return len(r.Spec.ProtocolVersions) == 0 || slices.Contains(r.Spec.ProtocolVersions, protocol)
}

// rank puts the better runtime first, and says what is against the other.
func rank(a, b Runtime, format string) (order int, why string) {
	priority := func(r Runtime) int32 { return ptr.Deref(r.entries(v1beta1.ModelFormat{Name: format})[0].Priority, 0) }
	protocol := func(r Runtime) int {
		if i := slices.IndexFunc(protocols, func(p string) bool { return slices.Contains(r.Spec.ProtocolVersions, p) }); i >= 0 {
			return i
		}
		return len(protocols)
	}
	for _, rule := range []struct {
		order int
		why   string
	}{
		{cmp.Compare(b.Namespace, a.Namespace), "one in the namespace comes first"}, // a ClusterServingRuntime's is empty
		{cmp.Compare(priority(b), priority(a)), "has a lower priority"},
		{cmp.Compare(protocol(a), protocol(b)), "speaks a less preferred protocol"},
		{b.CreationTimestamp.Compare(a.CreationTimestamp.Time), "is older"},
	} {
		if rule.order != 0 {
			return rule.order, rule.why
		}
	}
	return cmp.Compare(a.Name, b.Name), "comes later by name"
}

func describe(format v1beta1.ModelFormat) string {
	if format.Version != nil {
		return fmt.Sprintf("format %q version %q", format.Name, *format.Version)
	}
	return fmt.Sprintf("format %q", format.Name)
}
