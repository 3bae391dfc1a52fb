package inferenceservice

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/isvc/inferenceservice/backend"
	"github.com/berth-serving/berth/controllers/isvc/servingruntime"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podhealth"
)

// modelStatus follows the model in the predictor's newest pods.
func (o *outcome) modelStatus(before v1beta1.ModelStatus) v1beta1.ModelStatus {
	predictor, applied := o.components[v1beta1.PredictorComponent]
	w, err := predictor.Workload, o.failure(v1beta1.PredictorComponent)
	if o.successor != nil {
		w, err = o.newest, cmp.Or(err, o.successorErr)
		w.Copies = predictor.Workload.Copies
	}
	return modelStatus(before, w, applied, err)
}

// modelStatus describes one predictor's workload, or the error that kept it from being applied.
func modelStatus(before v1beta1.ModelStatus, w backend.Workload, applied bool, err error) v1beta1.ModelStatus {
	status := v1beta1.ModelStatus{TransitionStatus: v1beta1.InProgress, States: &v1beta1.ModelStates{Target: v1beta1.Pending}, Copies: before.Copies}
	if before.States != nil && before.States.Active == v1beta1.Loaded {
		status.States.Active = v1beta1.Loaded
	}
	fail := func(transition v1beta1.TransitionStatus, info *v1beta1.FailureInfo) {
		info.Message = conditions.Clip(info.Message)
		status.TransitionStatus, status.States.Target, status.LastFailureInfo = transition, v1beta1.FailedToLoad, info
	}

	if err != nil || !applied {
		if reason, stalled := failure.Describe(err); stalled {
			fail(v1beta1.InvalidSpec, &v1beta1.FailureInfo{Reason: specFailure(reason), Message: err.Error()})
		}
		return status
	}

	status.Copies = &v1beta1.ModelCopies{Total: w.Copies, Failed: w.Pods.Failed}
	switch canary, sleeping := w.Details[v1beta1.CanaryReady], w.Details[serving.Sleeping]; {
	case canary.Stalled:
		fail(v1beta1.BlockedByFailedLoad, &v1beta1.FailureInfo{Reason: v1beta1.ModelLoadFailed, Message: canary.Message, ModelRevisionName: w.Status.LatestCreatedRevision})
	case w.State.IsSettled() && sleeping.IsTrue():
		status.TransitionStatus, status.States = v1beta1.UpToDate, &v1beta1.ModelStates{Active: v1beta1.Standby, Target: v1beta1.Standby}
	case w.State.IsSettled() && sleeping.Reason == serving.ReasonWaking:
		status.TransitionStatus, status.States = v1beta1.UpToDate, &v1beta1.ModelStates{Active: v1beta1.Standby, Target: v1beta1.Loading}
	case w.State.IsSettled():
		status.TransitionStatus, status.States = v1beta1.UpToDate, &v1beta1.ModelStates{Active: v1beta1.Loaded, Target: v1beta1.Loaded}
	case w.Pods.Fault != nil:
		fail(v1beta1.BlockedByFailedLoad, podFailure(w.Pods.Fault))
	case w.Pods.Downloading:
		status.States.Target = v1beta1.Loading
	case w.State.Status == metav1.ConditionFalse:
		fail(v1beta1.BlockedByFailedLoad, &v1beta1.FailureInfo{Reason: v1beta1.RuntimeUnhealthy, Message: w.State.Message})
	}
	return status
}

func specFailure(reason string) v1beta1.FailureReason {
	switch reason {
	case servingruntime.ReasonNotFound, servingruntime.ReasonDisabled, servingruntime.ReasonUnsupported:
		return v1beta1.FailureReason(reason)
	}
	return v1beta1.InvalidPredictorSpec
}

func podFailure(fault *podhealth.Fault) *v1beta1.FailureInfo {
	info := &v1beta1.FailureInfo{Reason: v1beta1.RuntimeUnhealthy, Message: fault.Message, Location: fault.Pod}
	if exit := fault.Exit; exit != nil {
		info.Reason, info.ExitCode = v1beta1.ModelLoadFailed, exit.ExitCode
		if !exit.FinishedAt.IsZero() {
			info.Time = &exit.FinishedAt
		}
	}
	return info
}
