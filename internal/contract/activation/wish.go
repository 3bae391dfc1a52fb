package activation

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/berth-serving/berth/apis/serving"
)

// Absent completes the warning about a field that needs the activator.
const Absent = "no activator is ready; install the chart activator in the manager's namespace"

// defaultPerPod is what Knative aims for.
var defaultPerPod = map[serving.RequestMetric]int32{serving.Concurrency: 100, serving.RPS: 200}

// A Wish is what a workload's owner asks of the activator. The zero value asks nothing.
type Wish struct {
	// Sleeps is true if minReplicas is 0.
	Sleeps bool
	// Metric, if set, has the activator choose the count, from Min to Max, for PerPod on each pod.
	Metric           serving.RequestMetric
	Min, Max, PerPod int32
	// Splits is true while a canary runs.
	Splits bool
	// Obstacle says why the activator cannot serve this workload, if it cannot.
	Obstacle string

	idle, wakeTimeout time.Duration
}

// Annotations are the keys that Annotated reads.
var Annotations = []string{serving.IdleTimeoutAnnotation, serving.WakeTimeoutAnnotation, serving.UseActivatorAnnotation}

// Annotated adds what the annotations say. A value that admission would refuse counts as unset.
func (w Wish) Annotated(annotation func(key string) string) Wish {
	w.idle, _ = ParseTimeout(annotation(serving.IdleTimeoutAnnotation))
	w.wakeTimeout, _ = ParseTimeout(annotation(serving.WakeTimeoutAnnotation))
	if use, err := strconv.ParseBool(strings.TrimSpace(annotation(serving.UseActivatorAnnotation))); err == nil && !use {
		w.Obstacle = "the annotation " + serving.UseActivatorAnnotation + " is false"
	}
	return w
}

// TimeoutCure says what ParseTimeout takes.
const TimeoutCure = "must be a time from 1s to 720h, such as 90s or 15m"

// CheckAnnotation returns the cure for a bad value of one of Annotations, or nothing.
func CheckAnnotation(key, value string) (cure string) {
	if key == serving.UseActivatorAnnotation {
		if _, err := strconv.ParseBool(strings.TrimSpace(value)); err != nil {
			return "must be true or false"
		}
	} else if _, ok := ParseTimeout(value); !ok {
		return TimeoutCure
	}
	return ""
}

// ParseTimeout reads a time from an annotation. It takes a bare number as seconds, as the field timeout does.
func ParseTimeout(text string) (_ time.Duration, ok bool) {
	text = strings.TrimSpace(text)
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Second || d > 720*time.Hour {
		return 0, false
	}
	return d, true
}

// Scales reports whether the owner wants the activator to have a say in the replica count.
func (w Wish) Scales() bool { return w.Sleeps || w.Metric != "" }

// WakeTimeout returns the longest that a request may wait for the workload to wake, given the
// activator's default if that is known. It is zero for a workload that never sleeps.
func (w Wish) WakeTimeout(byDefault time.Duration) time.Duration {
	if !w.Sleeps || w.Obstacle != "" {
		return 0
	}
	return cmp.Or(w.wakeTimeout, byDefault, DefaultWakeTimeout)
}

// Unmet says why the wish has no effect in a cluster that has an activator or none. It is empty if the wish has.
func (w Wish) Unmet(installed bool) string {
	if w.Obstacle == "" && !installed {
		return Absent
	}
	return w.Obstacle
}

func (w Wish) scale() Scale {
	s := Scale{Min: w.Min, Idle: duration(w.idle)}
	if !w.Sleeps {
		s.Min = max(s.Min, 1)
	}
	if w.Metric != "" {
		s.Metric, s.PerPod, s.Max = w.Metric, cmp.Or(max(w.PerPod, 0), defaultPerPod[w.Metric]), w.Max
	}
	return s
}
