// Package render turns a composed LLMInferenceService into Kubernetes objects. Every function in
// it is pure, so it needs no cluster.
package render

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

// Labels of the children.
const (
	NameLabel      = "app.kubernetes.io/name"
	PartOfLabel    = "app.kubernetes.io/part-of"
	ComponentLabel = "app.kubernetes.io/component"
	RoleLabel      = "llm-d.ai/role"
	servingLabel   = "kserve.io/component"
	// ServiceLabel names a pod's service. NameLabel may name another, whose pool the pod then joins.
	ServiceLabel = "berth.serving.kserve.io/llminferenceservice"

	// PartOf is the value of PartOfLabel.
	PartOf = "llminferenceservice"
)

const (
	mainContainer = "main"
	// serverPort is where every serving pod takes requests.
	serverPort = 8000
)

// Facts are what New needs to know beside the service and the settings.
type Facts struct {
	// TLS is whether this service's pods speak HTTPS.
	TLS bool
	// PickerConfig is the text that router.scheduler.config.ref refers to.
	PickerConfig string
	// Pools and AlphaPools say in which API groups the cluster serves InferencePool.
	Pools, AlphaPools bool
	// HasVLLMService is true if the namespace has a Service named vllm.
	HasVLLMService bool
	// SignatureRules is the digest of the policies that cover the service, or empty.
	SignatureRules string
	// StorageContainers are the cluster's. They are needed only for a model with adapters.
	StorageContainers []v1alpha1.ClusterStorageContainer
}

// Resolved is a service with all that it depends on, divided into workloads.
type Resolved struct {
	Service *v1alpha2.LLMInferenceService
	*compose.Result
	Facts
	Settings *settings.Settings

	// Engines are the main workload and, if there is one, the prefill workload.
	Engines []*Workload
	// Scheduler is the endpoint picker, and Tokenizer works for it. Either may be nil.
	Scheduler, Tokenizer *Workload
	// Devices is what each model pod claims, or nil.
	Devices *rules.Devices
	// These two must be set before the main workload is rendered. AuthorityPEM signs the pods'
	// certificate, and Picker is that of a pool which the service refers to.
	AuthorityPEM string
	Picker       *offer.Pods

	// Slot is the one whose pods the routes, pools and monitors are for. It is the stable revision's once that is known.
	Slot int
	// LoadsLive is true if the pods get their adapters from a list, and not from their template.
	LoadsLive bool
}

// New resolves a service.
func New(svc *v1alpha2.LLMInferenceService, composed *compose.Result, cfg *settings.Settings, facts Facts) (*Resolved, error) {
	devices, errs := rules.DevicesOf(svc.Annotations)
	res := &Resolved{Service: svc, Result: composed, Facts: facts, Settings: cfg, Devices: devices}
	res.attachRoute()
	if errs = slices.Concat(errs, rules.Name(svc.Name), rules.Service(res.Spec, false), rules.ExtraPaths(res.Spec, svc.Namespace)); len(errs) > 0 {
		return nil, failure.Stall(compose.ReasonInvalid, "the service is invalid with its configs: %v", errs.ToAggregate())
	}
	res.LoadsLive = res.Spec.Model.LoRA != nil && rules.LiveObstacle(res.Spec, facts.StorageContainers) == ""
	if res.Spec.Prefill == nil {
		res.Engines = []*Workload{res.engine(both)}
	} else {
		res.Engines = []*Workload{res.engine(decode), res.engine(prefill)}
	}
	if s := compose.Scheduler(res.Spec); s != nil && compose.PoolRef(res.Spec) == "" {
		res.Tokenizer = res.tokenizer(s)
		res.Scheduler = res.scheduler(s)
	}
	for _, w := range res.Workloads() {
		if len(w.Pods) == 0 || slices.ContainsFunc(w.Pods, func(pod *Pod) bool { return len(pod.Template.Spec.Containers) == 0 }) {
			return nil, failure.Stall(compose.ReasonInvalid, "the %s has a pod without containers; check its preset and the annotation %s",
				w.Title(), v1alpha2.WithoutContainersAnnotation)
		}
	}
	return res, nil
}

// Workloads returns all that the service has, the engines first.
func (res *Resolved) Workloads() []*Workload {
	return slices.DeleteFunc(append(slices.Clone(res.Engines), res.Tokenizer, res.Scheduler), func(w *Workload) bool { return w == nil })
}

func (res *Resolved) name(suffix string) string { return names.Child(res.Service.Name, suffix) }

// labels returns those of every child of a component, or with no component those of all children.
func (res *Resolved) labels(component string) map[string]string {
	set := map[string]string{NameLabel: res.Service.Name, PartOfLabel: PartOf}
	if component != "" {
		set[ComponentLabel] = PartOf + "-" + component
	}
	return set
}

// withOwn adds a component's labels to the owner's, which may replace only NameLabel.
func (res *Resolved) withOwn(given map[string]string, component string) map[string]string {
	return merged(withoutOurs(given), res.labels(component), map[string]string{NameLabel: cmp.Or(given[NameLabel], res.Service.Name)})
}

func (res *Resolved) meta(name, component string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: res.Service.Namespace, Name: name, Labels: res.labels(component)}
}

// servingPods selects the pods that take requests.
func (res *Resolved) servingPods() map[string]string {
	return labels.Merge(res.labels(""), labels.Set{servingLabel: res.servingValue()})
}

// PoolName is the name of the pool that the service makes or uses.
func (res *Resolved) PoolName() string {
	return cmp.Or(compose.PoolRef(res.Spec), res.inSlot(compose.PoolName(res.Service.Name, res.Spec)))
}

// poolGroup is the API group in which that pool is first looked for.
func (res *Resolved) poolGroup() string {
	if res.AlphaPools && compose.PoolRef(res.Spec) == "" {
		return thirdparty.AlphaPoolGroup
	}
	return inferencev1.GroupName
}

// withPrefix returns the entries of m whose keys have one of the prefixes.
func withPrefix(m map[string]string, prefixes ...string) map[string]string {
	kept := labels.Merge(m, nil)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return prefix != "" && strings.HasPrefix(key, prefix) })
	})
	return kept
}

// merged returns a new map, in which later layers win.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// asUpstream converts a type that Berth's API repeats from another project into that project's own,
// which has the same JSON.
func asUpstream[T any](ours any) (theirs T) {
	data, _ := json.Marshal(ours) // It came from JSON.
	_ = json.Unmarshal(data, &theirs)
	return theirs
}
