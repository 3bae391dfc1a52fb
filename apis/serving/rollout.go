package serving

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
)

// Annotations with which an owner steers a canary. Each is a list, separated by commas, of entries
// that start with RolloutStatus.Attempt, so none can act on a later edit or a later try.
const (
	// ApproveAnnotation has <attempt>/<step> to approve the steps up to that one, or <attempt>/all to skip those that remain.
	ApproveAnnotation = "berth.serving.kserve.io/approve"
	// RetryAnnotation has attempts that have failed, whose revisions then get another try.
	RetryAnnotation = "berth.serving.kserve.io/retry"
	// AllSteps takes the place of a step's number in ApproveAnnotation.
	AllSteps = "all"
)

// RolloutSpec says how a new revision proves itself before it gets all requests.
type RolloutSpec struct {
	// steps make a canary of every edit. It is promoted once it has passed the last.
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	Steps []RolloutStep `json:"steps,omitempty"`
	// ignoreErrors keeps a canary whose error rate is clearly worse than the stable revision's.
	IgnoreErrors bool `json:"ignoreErrors,omitempty"`
	// latency rolls back a canary that is clearly slower than the stable revision.
	Latency *LatencyCheck `json:"latency,omitempty"`
	// samples are sent to every new revision before it gets real requests. A wrong answer rolls it back.
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	Samples []Sample `json:"samples,omitempty"`
	// queries are asked of the cluster's Prometheus while a canary has requests.
	// +kubebuilder:validation:MaxItems=5
	// +listType=atomic
	Queries []QueryCheck `json:"queries,omitempty"`
	// tradeReplicas takes the canary's replicas from the stable revision's, so that it needs no
	// spare GPU. It needs a fixed count of at least two.
	TradeReplicas bool `json:"tradeReplicas,omitempty"`
}

// RolloutStep is one share of the requests. It ends when all that it asks for has happened.
type RolloutStep struct {
	// percent is the canary's share.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=99
	Percent int64 `json:"percent"`
	// wait is the least time that the step takes, such as 10m.
	// +kubebuilder:validation:MaxLength=32
	Wait string `json:"wait,omitempty"`
	// requests is how many the canary must answer well. The default is 20 where Berth sees the
	// requests, and 0 on a step with approval.
	// +kubebuilder:validation:Minimum=0
	Requests *int64 `json:"requests,omitempty"`
	// approval holds the step until kubectl berth rollout approve.
	Approval bool `json:"approval,omitempty"`
}

// LatencyCheck compares the time to a reply's first byte. For a stream, that is the time to its first token.
type LatencyCheck struct {
	// percentile is the one that is compared. The default is 90.
	// +kubebuilder:validation:Minimum=50
	// +kubebuilder:validation:Maximum=99
	Percentile int32 `json:"percentile,omitempty"`
	// maxIncreasePercent is by how much the canary's may exceed the stable revision's. The default is 50.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	MaxIncreasePercent int32 `json:"maxIncreasePercent,omitempty"`
}

// Sample is a request, with what its answer must be like.
type Sample struct {
	// name is what status calls it.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// path is the server's, such as /v1/chat/completions.
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path"`
	// body is posted as JSON. Without it, the request is a GET.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Body *runtime.RawExtension `json:"body,omitempty"`
	// expect lists what must hold of the answer, beside a status from 200 to 299.
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	Expect []Expectation `json:"expect,omitempty"`
}

// Expectation is about one value in an answer.
type Expectation struct {
	// field is a JSON pointer such as /predictions/0. The default is the whole answer.
	// +kubebuilder:validation:MaxLength=1024
	Field string `json:"field,omitempty"`
	// equals is the JSON value that it must have.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Equals *runtime.RawExtension `json:"equals,omitempty"`
	// contains is text that it must have.
	// +kubebuilder:validation:MaxLength=1024
	Contains string `json:"contains,omitempty"`
	// matches is a regular expression, in RE2's syntax, that a part of it must match.
	// +kubebuilder:validation:MaxLength=256
	Matches string `json:"matches,omitempty"`

	Range `json:",inline"`
}

// Range bounds a number.
type Range struct {
	// min is the least number that passes.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Min json.Number `json:"min,omitempty"`
	// max is the greatest number that passes.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Max json.Number `json:"max,omitempty"`
}

// QueryCheck rolls a canary back if a query's result is out of range three times in a row.
type QueryCheck struct {
	// name is what status calls it.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// query is PromQL, and sees only this namespace's series. In a matcher such as pod=~"$canary",
	// $canary and $stable stand for the names of each revision's pods.
	// +kubebuilder:validation:MaxLength=2048
	Query string `json:"query"`

	Range `json:",inline"`
}

// RolloutStatus describes a canary beside its stable revision.
type RolloutStatus struct {
	// workload is the part of the service that has the canary.
	Workload string `json:"workload"`
	// attempt names this try of the canary, for the annotations that approve and retry it.
	Attempt string `json:"attempt,omitempty"`
	// reason is as in the condition CanaryReady.
	Reason string `json:"reason,omitempty"`
	// step is the number of the present one, counted from 1.
	Step int32 `json:"step,omitempty"`
	// steps is how many there are.
	Steps int32 `json:"steps,omitempty"`
	// waitsFor lists what must happen before the step ends.
	// +listType=atomic
	WaitsFor []string `json:"waitsFor,omitempty"`
	// stable has that revision's figures since the canary got its present share.
	Stable RevisionFigures `json:"stable"`
	// canary has the same for the new revision.
	Canary RevisionFigures `json:"canary"`
	// checks say what each has found.
	// +listType=atomic
	Checks []CheckStatus `json:"checks,omitempty"`
}

// RevisionFigures describe one revision's pods and requests.
type RevisionFigures struct {
	// name is the revision's.
	Name string `json:"name"`
	// percent is its share of the requests.
	Percent int64 `json:"percent"`
	// readyPods counts those that are ready.
	ReadyPods int32 `json:"readyPods"`
	// requests counts its answers, apart from those to callers' own errors.
	Requests int64 `json:"requests,omitempty"`
	// errors is how many of them failed.
	Errors int64 `json:"errors,omitempty"`
	// median is the usual time to a reply's first byte.
	Median string `json:"median,omitempty"`
	// p90 is the time that nine replies in ten stay under.
	P90 string `json:"p90,omitempty"`
}

// CheckResult is what a check has found.
type CheckResult string

// The results of a check.
const (
	CheckPassing CheckResult = "Passing"
	CheckWaiting CheckResult = "Waiting"
	CheckFailed  CheckResult = "Failed"
	// CheckOff is for one that does not apply to the service.
	CheckOff CheckResult = "Off"
)

// CheckStatus is the state of one check.
type CheckStatus struct {
	// name is pods, errors, latency, samples, or query/ and a query's name.
	Name string `json:"name"`
	// result is Passing, Waiting, Failed or Off.
	Result CheckResult `json:"result"`
	// message gives the evidence, or says why there is none.
	Message string `json:"message,omitempty"`
}
