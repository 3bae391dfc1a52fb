package rules

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/judge"
)

var rolloutPath = root.Child("rollout")

// WantsCanary reports whether an edit must prove itself before it gets all requests.
func WantsCanary(spec *compose.Spec) bool {
	return engine.Canary{Percent: spec.CanaryTrafficPercent, Rollout: ptr.Deref(spec.Rollout, serving.RolloutSpec{})}.IsWanted()
}

// SharesPods reports whether something that Berth does not write selects the service's pods. Their labels cannot follow a canary then.
func SharesPods(spec *compose.Spec) bool {
	s := compose.Scheduler(spec)
	if spec.Labels["app.kubernetes.io/name"] != "" || compose.PoolRef(spec) != "" {
		return true
	}
	if s == nil || s.Pool == nil || s.Pool.Spec == nil {
		return false
	}
	selector := s.Pool.Spec.Selector.MatchLabels
	return len(selector) > 0 && selector["kserve.io/component"] != "workload"
}

// CanaryObstacle says why a service cannot run two revisions, or returns nothing.
func CanaryObstacle(spec *compose.Spec) string {
	group, _ := Group(spec)
	switch {
	case group != "":
		return "a member of a group is tried by its weight"
	case SharesPods(spec):
		return "a pool that the service refers to or has given its own selector cannot tell two revisions apart; use a group"
	case compose.Scheduler(spec) != nil && len(HTTP(spec).Refs) > 0:
		return "each revision has a pool of its own, and the routes in router.route.http.refs name only one"
	}
	return ""
}

// Shape describes what two revisions must agree on to run side by side, behind the same routes.
func Shape(spec *compose.Spec) string {
	var parts []string
	eachWorkload(spec, func(w *v1alpha2.WorkloadSpec, _ *field.Path) {
		part := "single pods"
		if w.Worker != nil {
			part = fmt.Sprintf("groups of %d pods", GroupSize(w))
		}
		if w == spec.Prefill {
			part = "prefill in " + part
		}
		parts = append(parts, part)
	})
	if compose.Scheduler(spec) != nil {
		parts = append(parts, "a scheduler")
	}
	return fmt.Sprintf("%s and the model name %.100q", strings.Join(parts, ", "), strings.TrimSpace(ptr.Deref(spec.Model.Name, "")))
}

// CanaryUpdate refuses an edit that should be a canary and cannot be one. Both specs are merged with their baseRefs.
func CanaryUpdate(old, now *compose.Spec) field.ErrorList {
	if !WantsCanary(now) || CanaryObstacle(now) != "" || Shape(old) == Shape(now) {
		return nil
	}
	return field.ErrorList{field.Forbidden(root, fmt.Sprintf(
		"a revision with %s cannot be a canary of one with %s; remove canaryTrafficPercent and rollout to make this edit in place, or try it as a second service in a group", Shape(now), Shape(old)))}
}

// CanaryWarnings lists what has no effect, or less than it seems to, in a service that is merged with its baseRefs.
func CanaryWarnings(spec *compose.Spec, annotations map[string]string, cfg *settings.Settings) []string {
	if spec.Rollout == nil && spec.CanaryTrafficPercent == nil {
		return nil
	}
	if obstacle := CanaryObstacle(spec); obstacle != "" {
		return []string{"spec.canaryTrafficPercent and spec.rollout have no effect, since " + obstacle}
	}
	canTrade := ptr.Deref(spec.Replicas, 1) > 1 && (spec.Prefill == nil || ptr.Deref(spec.Prefill.Replicas, 1) > 1)
	around := judge.Surroundings{HasPercent: spec.CanaryTrafficPercent != nil, CanTrade: canTrade, HasPrometheus: cfg.Rollout.Prometheus.URL != ""}
	if !cfg.Installation.Gateway {
		around.Unwatched = ActivatorRequest(spec, annotations, bool(cfg.Ingress.LLMTLS)).Unmet(cfg.Installation.Activator)
	}
	warnings := judge.Warnings(spec.Rollout, rolloutPath, around)
	if around.Unwatched != "" && WantsCanary(spec) && (spec.Router == nil || spec.Router.Route == nil) {
		warnings = append(warnings, "a canary gets no request without spec.router.route or the gateway, since "+around.Unwatched)
	}
	return warnings
}
