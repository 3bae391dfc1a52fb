package inferenceservice

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/endpoint"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/manifest"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/render"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/serving/hostclaim"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/revision"
)

const reasonWaiting = "WaitingForComponents"

var componentConditions = map[v1beta1.ComponentType]serving.ConditionType{
	v1beta1.PredictorComponent:   v1beta1.PredictorReady,
	v1beta1.TransformerComponent: v1beta1.TransformerReady,
	v1beta1.ExplainerComponent:   v1beta1.ExplainerReady,
}

// An outcome is what one pass found. Status is a pure function of it and of the stored service.
type outcome struct {
	mode    v1beta1.DeploymentMode
	stopped bool
	runtime servingruntime.Runtime

	resolved   *render.Resolved
	unresolved error

	components backend.Components
	failed     map[v1beta1.ComponentType]error

	canaries []*canary
	// retry is a failure of a predictor that takes no requests, or only a share. It leaves the service ready.
	retry error

	handover handover
	// former is the predictor of an earlier name, while that runs. While it also takes the requests, successor is the spec's.
	former, successor *render.Component
	successorErr      error
	// newest is the workload of the spec's predictor.
	newest backend.Workload
	// cacheWaits is true if a release would change which cache or version it mounts.
	cacheWaits bool

	// hosts is nil unless the pass got as far as the routes.
	hosts    *hostclaim.Verdict
	routing  backend.Routing
	unrouted error
}

func (o *outcome) status(svc *v1beta1.InferenceService, now metav1.Time) v1beta1.InferenceServiceStatus {
	status := *svc.Status.DeepCopy()
	status.DeploymentMode = cmp.Or(o.mode, status.DeploymentMode)
	if o.isMeshOnly(svc) {
		return meshStatus(status, svc.Generation, now)
	}
	if o.runtime.Spec != nil || svc.Spec.Predictor.Model == nil {
		status.ServingRuntimeName, status.ClusterServingRuntimeName = runtimeNames(o.runtime)
	}

	o.annotate(&status.Status, svc)

	var set conditions.Set
	if o.stopped {
		set.Inform(serving.Stopped, conditions.True("", ""))
		if o.mode != v1beta1.ModelMesh { // whose predictor runs on
			status.URL, status.Address, status.Components, status.ModelStatus = "", nil, nil, v1beta1.ModelStatus{}
		}
	} else {
		set.Inform(serving.Stopped, conditions.False("", ""))
		o.describeTemplates(&set)
		o.describeWebhookUse(&set)
		o.describeMounts(&set)
		o.describeGateway(&set)
		o.describeDetails(&set)
		o.describeAddresses(&status)
		if o.mode != v1beta1.ModelMesh {
			status.ModelStatus = o.modelStatus(status.ModelStatus)
		}
	}
	o.describeCanaries(&status, &set)
	for _, part := range manifest.Parts(svc) {
		severity := serving.SeverityInfo
		if part.Type == v1beta1.PredictorComponent {
			severity = ""
		}
		state := o.componentState(part.Type)
		if o.mode == v1beta1.ModelMesh && part.Type == v1beta1.PredictorComponent {
			state = backend.MeshState(svc)
		}
		set.Require(componentConditions[part.Type], severity, state)
	}
	set.Require(v1beta1.IngressReady, "", o.routingState())
	set.Commit(&status.Status, svc.Generation, now)
	return status
}

// annotate records what other controllers and later passes need to know.
func (o *outcome) annotate(status *serving.Status, svc *v1beta1.InferenceService) {
	if predictor := o.newest; o.stopped {
		modelcache.RecordStop(status, svc)
	} else if predictor.HasRevision() && !predictor.Revision.IsInherited() {
		modelcache.Record(status, svc, modelcache.MountOf(predictor.Revision.Main()))
	}
	if o.hosts != nil {
		hostclaim.Record(status, o.hosts.Granted)
		endpoint.Publish(status, o.components[o.resolved.Entry().Type].Workload.Revision.Facts)
	}
}

// isMeshOnly reports whether all of the service is ModelMesh's.
func (o *outcome) isMeshOnly(svc *v1beta1.InferenceService) bool {
	return o.mode == v1beta1.ModelMesh && svc.Spec.Transformer == nil
}

// meshStatus leaves the conditions to ModelMesh. It only starts them, and clears away its own from
// the time when the service had a transformer.
func meshStatus(status v1beta1.InferenceServiceStatus, generation int64, now metav1.Time) v1beta1.InferenceServiceStatus {
	if len(status.Conditions) == 0 || status.Condition(v1beta1.TransformerReady) != nil {
		predictor := backend.MeshState(&v1beta1.InferenceService{Status: status})
		status.Conditions = nil
		for _, t := range []serving.ConditionType{v1beta1.IngressReady, v1beta1.PredictorReady, serving.Ready} {
			status.Conditions = append(status.Conditions, serving.Condition{
				Type: t, Status: predictor.Status, Reason: predictor.Reason, Message: predictor.Message, LastTransitionTime: now,
			})
		}
		maps.DeleteFunc(status.Components, func(t v1beta1.ComponentType, _ v1beta1.ComponentStatus) bool { return t != v1beta1.PredictorComponent })
		status.URL, status.Address = status.Components[v1beta1.PredictorComponent].URL, nil
	}
	status.ObservedGeneration = generation
	return status
}

func runtimeNames(r servingruntime.Runtime) (namespaced, cluster string) {
	switch {
	case r.Spec == nil:
		return "", ""
	case r.IsCluster():
		return "", r.Name
	}
	return r.Name, ""
}

// failure returns what kept a component from being applied, or nil. A failure to resolve that
// names no component is the predictor's.
func (o *outcome) failure(t v1beta1.ComponentType) error {
	failed := v1beta1.PredictorComponent
	if e, ok := errors.AsType[*render.ComponentError](o.unresolved); ok {
		failed = e.Type
	}
	if t == failed && o.unresolved != nil {
		return o.unresolved
	}
	return o.failed[t]
}

func (o *outcome) componentState(t v1beta1.ComponentType) conditions.State {
	switch err := o.failure(t); {
	case o.stopped:
		return conditions.Stopped
	case err != nil:
		return conditions.FromError(err)
	case o.unresolved != nil:
		return conditions.Pending(reasonWaiting, "not updated while another component is invalid")
	}
	state := o.components[t].Workload.State
	if t == v1beta1.PredictorComponent && o.successor != nil {
		return o.renameState(state)
	}
	if t != v1beta1.PredictorComponent && state.Message != "" {
		state.Message = string(t) + ": " + state.Message
	}
	return state
}

func (o *outcome) routingState() conditions.State {
	switch {
	case o.stopped:
		return conditions.Stopped
	case o.unrouted != nil:
		return conditions.FromError(o.unrouted)
	case o.routing.State.Status == "":
		return conditions.Pending(reasonWaiting, "routes are not updated while a component cannot be applied")
	}
	return o.routing.State
}

func (o *outcome) describeMounts(set *conditions.Set) {
	if o.unresolved != nil {
		return
	}
	var mounted []modelmount.Result
	for _, c := range o.resolved.Components {
		mounted = append(mounted, c.Mounted)
	}
	if state, relevant := modelmount.CredentialsState(mounted...); relevant {
		set.Require(v1beta1.CredentialsReady, serving.SeverityInfo, state)
	}
	if state, relevant := modelmount.ImageVolumeState(o.resolved.Settings.Installation, mounted...); relevant {
		set.Inform(serving.OCIImageVolumeCompatible, state)
	}
}

func (o *outcome) describeTemplates(set *conditions.Set) {
	var pending revision.Pending
	for _, t := range slices.Sorted(maps.Keys(o.components)) {
		pending.Add(string(t), o.components[t].Workload.Revision)
	}
	for _, c := range o.canaries {
		pending.Add("canary "+c.name, c.running.Workload.Revision)
	}
	if o.cacheWaits {
		pending.AddCache()
	}
	pending.Report(set)
}

func (o *outcome) describeWebhookUse(set *conditions.Set) {
	var names []string
	for _, t := range slices.Sorted(maps.Keys(o.components)) {
		if w := o.components[t].Workload; w.HasRevision() && modelpod.NeedsWebhook(w.Revision.Main()) {
			names = append(names, string(t))
		}
	}
	for _, c := range o.canaries {
		if w := c.running.Workload; w.HasRevision() && modelpod.NeedsWebhook(w.Revision.Main()) {
			names = append(names, "canary "+c.name)
		}
	}
	if len(names) == 0 {
		return
	}
	remedy := "give the annotation " + v1beta1.ReleaseAnnotation + " a new value"
	if o.mode != v1beta1.Standard {
		remedy = "enable init containers, or claims for a claim or a cache, in Knative's ConfigMap config-features, and then " + remedy
	}
	set.Inform(v1beta1.NeedsManager, conditions.True("ModelMountedByWebhook",
		fmt.Sprintf("new pods of the %s get their model only while isvc-manager is installed; before an uninstall, %s", strings.Join(names, " and "), remedy)))
}

// describeDetails reports, for each further condition, the component that is worst off.
func (o *outcome) describeDetails(set *conditions.Set) {
	worst := map[serving.ConditionType]conditions.State{}
	for _, t := range slices.Sorted(maps.Keys(o.components)) {
		for detail, state := range o.components[t].Workload.Details {
			if detail == serving.Sleeping && t != v1beta1.PredictorComponent && state.Message != "" {
				state.Message = string(t) + ": " + state.Message
			}
			if known, found := worst[detail]; !found || outranks(detail, state, known) {
				worst[detail] = state
			}
		}
	}
	if canary, found := worst[v1beta1.CanaryReady]; found && len(o.components) > 1 && o.unresolved == nil && o.successor == nil && o.predictorLags() {
		canary.Message += "; since it changes the protocol or the model's name, the components that call the predictor keep their revisions until it is promoted"
		worst[v1beta1.CanaryReady] = canary
	}
	for detail, state := range worst {
		set.Inform(detail, state)
	}
	set.Stall(worst[v1beta1.CanaryReady])
}

// sleepRanks has the service count as asleep while any component is, since a request then waits.
var sleepRanks = []string{serving.ReasonAwake, serving.ReasonUnsupported, serving.ReasonNoActivator, serving.ReasonIdle, serving.ReasonWaking}

func outranks(t serving.ConditionType, state, other conditions.State) bool {
	if t == serving.Sleeping {
		return slices.Index(sleepRanks, state.Reason) > slices.Index(sleepRanks, other.Reason)
	}
	return state.IsWorseThan(other) || (state.Stalled && !other.Stalled)
}

// describeAddresses publishes an address once something answers at it, and then keeps it current.
func (o *outcome) describeAddresses(status *v1beta1.InferenceServiceStatus) {
	if len(o.components) == 0 {
		return
	}
	before := status.Components
	status.Components = map[v1beta1.ComponentType]v1beta1.ComponentStatus{}
	for t := range o.failed {
		if known, found := before[t]; found {
			status.Components[t] = known
		}
	}
	for t, c := range o.components {
		component := c.Workload.Status
		if url := o.routing.Components[t]; url != "" && (c.Workload.State.IsTrue() || before[t].URL != "") {
			component.URL = url
		} else if o.hosts == nil { // The pass did not get as far as the routes.
			component.URL = cmp.Or(component.URL, before[t].URL)
		}
		if !equality.Semantic.DeepEqual(component, v1beta1.ComponentStatus{}) {
			status.Components[t] = component
		}
	}
	if o.routing.Address != "" && (o.components.Serve() || status.Address != nil) {
		status.URL, status.Address = o.routing.URL, &serving.Address{URL: o.routing.Address}
	}
}

func (o *outcome) describeGateway(set *conditions.Set) {
	if res := o.resolved; res != nil && !res.Incomplete && serving.IsGatewayOnly(res.Service.Labels) && (o.mode != v1beta1.Standard || res.Offer() == nil) {
		set.Inform(serving.GatewayReachable, conditions.False("NotOffered", "nothing can reach this service, since the gateway serves only those in Standard mode "+
			"that speak OpenAI's API; set the annotation "+serving.OpenAIPathAnnotation+", or change the label "+serving.VisibilityLabel))
	}
}
