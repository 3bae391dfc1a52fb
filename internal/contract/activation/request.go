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

// Headless is the obstacle of a workload whose Service is.
const Headless = "the activator cannot stand behind a headless Service"

// defaultPerPod is what Knative aims for.
var defaultPerPod = map[serving.RequestMetric]int32{serving.Concurrency: 100, serving.RPS: 200}

// A Request is what a workload's owner asks of the activator. The zero value asks nothing.
type Request struct {
	// Sleeps is true if minReplicas is 0.
	Sleeps bool
	// Metric, if set, has the activator choose the count, from Min to Max, for PerPod on each pod.
	Metric           serving.RequestMetric
	Min, Max, PerPod int32
	// Obstacle says why the activator cannot serve this workload, if it cannot.
	Obstacle string

	idle, wakeTimeout time.Duration
}

// Annotations are the keys that Annotated reads.
var Annotations = []string{serving.IdleTimeoutAnnotation, serving.WakeTimeoutAnnotation, serving.UseActivatorAnnotation}

// Annotated adds what the annotations say. A value that admission would refuse counts as unset.
func (r Request) Annotated(annotation func(key string) string) Request {
	r.idle, _ = ParseTimeout(annotation(serving.IdleTimeoutAnnotation))
	r.wakeTimeout, _ = ParseTimeout(annotation(serving.WakeTimeoutAnnotation))
	if use, err := strconv.ParseBool(strings.TrimSpace(annotation(serving.UseActivatorAnnotation))); err == nil && !use {
		r.Obstacle = "the annotation " + serving.UseActivatorAnnotation + " is false"
	}
	return r
}

// TimeoutRemedy says what ParseTimeout takes.
const TimeoutRemedy = "must be a time from 1s to 720h, such as 90s or 15m"

// CheckAnnotation returns the remedy for a bad value of one of Annotations, or nothing.
func CheckAnnotation(key, value string) (remedy string) {
	if key == serving.UseActivatorAnnotation {
		if _, err := strconv.ParseBool(strings.TrimSpace(value)); err != nil {
			return "must be true or false"
		}
	} else if _, ok := ParseTimeout(value); !ok {
		return TimeoutRemedy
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
func (r Request) Scales() bool { return r.Sleeps || r.Metric != "" }

// WakeTimeout returns the longest that a request may wait for the workload to wake, given the
// activator's default if that is known. It is zero for a workload that never sleeps.
func (r Request) WakeTimeout(byDefault time.Duration) time.Duration {
	if !r.Sleeps || r.Obstacle != "" {
		return 0
	}
	return cmp.Or(r.wakeTimeout, byDefault, DefaultWakeTimeout)
}

// Unmet says why the request has no effect in a cluster that has an activator or none. It is empty if the request has.
func (r Request) Unmet(installed bool) string {
	if r.Obstacle == "" && !installed {
		return Absent
	}
	return r.Obstacle
}

// Config returns the part of a Service's config that follows from the request alone.
func (r Request) Config() ServiceConfig { return ServiceConfig{WakeTimeout: duration(r.wakeTimeout)} }

// Scale returns how the activator should set the count. It has no target yet.
func (r Request) Scale() Scale {
	s := Scale{Min: r.Min, Idle: duration(r.idle)}
	if !r.Sleeps {
		s.Min = max(s.Min, 1)
	}
	if r.Metric != "" {
		s.Metric, s.PerPod, s.Max = r.Metric, cmp.Or(max(r.PerPod, 0), defaultPerPod[r.Metric]), r.Max
	}
	return s
}
