package llminferenceservice

import (
	"time"

	"github.com/berth-serving/berth/internal/contract/sidecarapi"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/discovery"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// summaries lists the parts of each summary. Causes come before their effects.
var summaries = []struct {
	summary serving.ConditionType
	parts   []serving.ConditionType
}{
	{v1alpha2.WorkloadsReady, []serving.ConditionType{
		v1alpha2.MainWorkloadReady, v1alpha2.WorkerWorkloadReady, v1alpha2.PrefillWorkloadReady, v1alpha2.PrefillWorkerWorkloadReady,
	}},
	{v1alpha2.RouterReady, []serving.ConditionType{
		v1alpha2.GatewaysReady, v1alpha2.InferencePoolReady, v1alpha2.HTTPRoutesReady, v1alpha2.TokenizerReady, v1alpha2.SchedulerWorkloadReady, v1alpha2.IngressReady,
	}},
}

// subjects say which pods a message is about, where that is not the main workload.
var subjects = map[serving.ConditionType]string{
	v1alpha2.PrefillWorkloadReady: "prefill: ", v1alpha2.PrefillWorkerWorkloadReady: "prefill: ",
	v1alpha2.SchedulerWorkloadReady: "scheduler: ", v1alpha2.TokenizerReady: "tokenizer: ",
}

// An outcome is what one pass found. Status is a pure function of it and of the stored service.
type outcome struct {
	stopped    bool
	tls        tlsChoice
	resolved   *render.Resolved
	unresolved error

	// complete is true if all workloads were applied.
	complete  bool
	workloads v1alpha2.WorkloadsStatus
	// slotUnknown is true if the pass could not tell which pods are the stable ones. The routes then stay as they are.
	slotUnknown   bool
	adapterStates []v1alpha2.AdapterStatus
	// adapterList is what the pods should load, with the versions that are held.
	adapterList []sidecarapi.Model

	// parts bear on Ready, and details do not.
	parts, details map[serving.ConditionType]conditions.State
	// wakeTimeout is how long the activator may hold a request for the main workload.
	wakeTimeout time.Duration
	// main is the template of the main workload's serving pods, if that was applied.
	main *corev1.PodTemplateSpec
	// inherited is true if KServe wrote that template.
	inherited bool
	mounted   []modelmount.Result
	pending   revision.Pending

	// exposedAuthority is true while pods use TLS under an authority whose key they once had.
	exposedAuthority bool

	// hosts is nil unless the pass has decided which the service's Ingress has.
	hosts     *hostclaim.Verdict
	endpoints []discovery.Endpoint
	addresses []v1alpha2.SourcedAddress
	url       string

	// routed is true if the service has routes, and unrouted if they could not be brought up to date.
	routed, unrouted bool
	parents          []v1alpha2.ObservedGateway
	scheduler        *v1alpha2.ObservedScheduler
	group            *v1alpha2.GroupStatus
}

// inform notes a condition that has no bearing on Ready, unless the state has no Status.
func (o *outcome) inform(t serving.ConditionType, state conditions.State) {
	if o.details == nil {
		o.details = map[serving.ConditionType]conditions.State{}
	}
	if state.Status != "" {
		o.details[t] = state
	}
}

// observe keeps the worst state of each condition, and of equals the first.
func (o *outcome) observe(t serving.ConditionType, states ...conditions.State) {
	if o.parts == nil {
		o.parts = map[serving.ConditionType]conditions.State{}
	}
	for _, state := range states {
		if known, found := o.parts[t]; !found || state.IsWorseThan(known) {
			o.parts[t] = state
		}
	}
}

func (o *outcome) status(svc *v1alpha2.LLMInferenceService, presets compose.Naming, now metav1.Time) v1alpha2.LLMInferenceServiceStatus {
	status := *svc.Status.DeepCopy()
	o.record(&status, svc, presets)

	var set conditions.Set
	combined := conditions.True("", "")
	if o.unresolved != nil {
		combined = conditions.FromError(o.unresolved)
	}
	if o.stopped {
		set.Inform(serving.Stopped, conditions.True("", ""))
		set.Inform(v1alpha2.PresetsCombined, combined)
	} else {
		set.Require(v1alpha2.PresetsCombined, serving.SeverityInfo, combined)
		o.describeDetails(&set)
	}
	for _, s := range summaries {
		set.Require(s.summary, "", o.summarize(&set, s.parts))
	}
	set.Commit(&status.Status, svc.Generation, now)
	return status
}

// record updates all but the conditions. While the service cannot be resolved, its children stay as
// they are, and so does what is said of them.
func (o *outcome) record(status *v1alpha2.LLMInferenceServiceStatus, svc *v1alpha2.LLMInferenceService, presets compose.Naming) {
	status.Annotations = presets.Pins(status.Annotations)
	for key, value := range o.tls.record {
		if status.Annotations[key] = value; value == "" {
			delete(status.Annotations, key)
		}
	}
	if o.stopped || o.unresolved == nil {
		status.Adapters = o.adapterStates
	}
	if o.stopped || (o.unresolved == nil && !o.slotUnknown) {
		o.recordRouting(status)
	}
	if o.complete {
		status.Workloads = &o.workloads
	}
	if o.stopped {
		status.Workloads = nil
		modelcache.RecordStop(&status.Status, svc)
	} else if o.main != nil && !o.inherited {
		modelcache.Record(&status.Status, svc, modelcache.MountOf(o.main))
	}
	if o.hosts != nil {
		hostclaim.Record(&status.Status, o.hosts.Granted)
	}
	if o.resolved != nil || !o.stopped {
		status.AppliedConfigs = nil
	}
	if o.resolved != nil {
		for _, layer := range o.resolved.Layers {
			status.AppliedConfigs = append(status.AppliedConfigs, layer.AppliedConfig)
		}
	}
}

// recordRouting leaves the group as it was while the routes are, since other members go by it.
func (o *outcome) recordRouting(status *v1alpha2.LLMInferenceServiceStatus) {
	group := o.group
	if o.unrouted {
		group = groupOf(status)
	}
	if status.URL, status.Addresses, status.Router = o.url, o.addresses, nil; o.routed {
		status.Router = &v1alpha2.RouterStatus{Gateways: o.parents, Scheduler: o.scheduler, Group: group}
	}
}

// summarize adds the parts that the service has, and returns the worst of them.
func (o *outcome) summarize(set *conditions.Set, parts []serving.ConditionType) conditions.State {
	worst := conditions.True("", "")
	if o.unresolved != nil && !o.stopped {
		return conditions.Pending("WaitingForConfigs", "not updated while the spec cannot be put together")
	}
	for _, t := range parts {
		state, found := o.parts[t]
		switch {
		case o.stopped:
			state = conditions.Stopped
		case !found:
			continue
		case state.Message != "":
			state.Message = subjects[t] + state.Message
		}
		if set.Inform(t, state); state.IsWorseThan(worst) {
			worst = state
		}
	}
	return worst
}

func (o *outcome) describeDetails(set *conditions.Set) {
	if state, relevant := modelmount.CredentialsState(o.mounted...); relevant {
		set.Require(v1beta1.CredentialsReady, serving.SeverityInfo, state)
	}
	for t, state := range o.details {
		set.Inform(t, state)
	}
	set.Stall(o.details[v1beta1.CanaryReady])
	if o.resolved != nil {
		if state, relevant := modelmount.ImageVolumeState(o.resolved.Settings.Installation, o.mounted...); relevant {
			set.Inform(serving.OCIImageVolumeCompatible, state)
		}
	}
	pending := o.pending
	if o.tls.waiting {
		pending.AddOther("a change of the setting ingress.enableLLMInferenceServiceTLS waits")
	}
	if o.exposedAuthority {
		pending.AddOther("a new certificate authority waits, since the pods have had the key of the present one")
	}
	pending.Report(set)
}
