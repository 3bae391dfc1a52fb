// Package failure gives errors a reason for status, and decides when a reconcile runs again.
package failure

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// ReconcileFailed is the reason of an error that names none.
const ReconcileFailed = "ReconcileFailed"

// conflictDelay is enough for the cache to see the write that won.
const conflictDelay = 100 * time.Millisecond

// Error is a problem in the user's objects or cluster, as opposed to a failed request to the API server.
type Error struct {
	Reason  string
	Message string
	// RetryAfter is zero if a watch will report the fix.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// Stall returns an error that is not retried, because only a change to a watched object can fix it.
func Stall(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Wait returns an error that is retried at intervals, because no watch would report its fix.
func Wait(interval time.Duration, reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...), RetryAfter: interval}
}

// Describe returns err's reason, and whether the error will last until someone acts.
func Describe(err error) (reason string, stalled bool) {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason, e.RetryAfter == 0
	}
	return ReconcileFailed, false
}

// Result turns the outcome of a pass into what Reconcile returns. Only failed requests count as errors, so
// that the reconcile error metric shows problems of Berth's, and not mistakes in manifests.
func Result(err error) (reconcile.Result, error) {
	if e, ok := errors.AsType[*Error](err); ok {
		return reconcile.Result{RequeueAfter: e.RetryAfter}, nil
	}
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	}
	return reconcile.Result{}, err
}

// Worse returns the one of two errors that asks for the earlier retry. Either may be nil.
func Worse(a, b error) error {
	urgency := func(err error) int {
		e, known := errors.AsType[*Error](err)
		switch {
		case err == nil:
			return 0
		case !known:
			return 3
		case e.RetryAfter > 0:
			return 2
		}
		return 1
	}
	if urgency(b) > urgency(a) {
		return b
	}
	return a
}

// IsOutage reports whether err means that the API server could not answer, rather than that it said no.
func IsOutage(err error) bool {
	if _, known := errors.AsType[*Error](err); known || err == nil {
		return false
	}
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= http.StatusTooManyRequests
}
