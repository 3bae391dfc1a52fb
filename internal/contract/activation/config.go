// Package activation is how a manager puts the activator in front of a workload. The two meet in
// Services and EndpointSlices, each of which has its role in Label:
//
//  1. The manager offers a Service: it writes a ServiceConfig on it, and adds a second Service for the pods.
//  2. Each replica of the activator opens a port for it, and publishes that in an EndpointSlice, its entry.
//  3. The manager diverts the Service: it stops selecting the pods, and lets the activator scale.
//
// When the last replica has gone, the manager takes the same steps back.
package activation

import (
	"encoding/json"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/base/names"
)

// Label holds the role of a Service. Kubernetes copies it to that Service's EndpointSlices. As a key
// in a Service's selector it matches no pod, which is what diverts the Service.
const Label = "berth.serving.kserve.io/activator"

// The values of Label.
const (
	// RoleReplicas selects the activator's own pods. It counts only in the managers' namespace.
	RoleReplicas = "replicas"
	// RoleGateways selects the gateway's pods, and likewise counts only there.
	RoleGateways = "gateways"
	// RoleFront is the Service that callers use.
	RoleFront = "front"
	// RolePods selects the pods that the activator forwards to.
	RolePods = "pods"
	// RoleEntry is an EndpointSlice that leads from that Service to one replica of the activator.
	RoleEntry = "entry"
)

// ConfigAnnotation holds an offered Service's ServiceConfig as JSON.
const ConfigAnnotation = "berth.serving.kserve.io/activator-terms"

// WakeTimeoutLabel is on the Service of the activator's replicas, and has their default for ServiceConfig.WakeTimeout.
const WakeTimeoutLabel = serving.WakeTimeoutAnnotation

// DefaultWakeTimeout is that default unless the activator is given another.
const DefaultWakeTimeout = 5 * time.Minute

// ScaledObject is the kind of a target that KEDA scales at the activator's request.
const ScaledObject = "ScaledObject"

// A ServiceConfig says what the activator does for one Service. The objects that they name are in its namespace.
// Either side may be the newer, so fields are only ever added.
type ServiceConfig struct {
	// Installation is the namespace of the activator that is meant, since a cluster may have several.
	Installation string `json:"installation"`
	// Pods is the Service that selects the workload's pods.
	Pods string `json:"pods"`
	// Canary is the workload's own newer revision, and Named are the other workloads that get a share.
	Canary Canary   `json:"canary,omitzero"`
	Named  []Canary `json:"named,omitempty"`
	// PodLabels are those of the workload's pods, by which NetworkPolicies are applied while it has none.
	PodLabels map[string]string `json:"podLabels,omitempty"`
	// TargetPorts has the pods' port for each port of the Service whose target is the activator's.
	TargetPorts map[int32]intstr.IntOrString `json:"targetPorts,omitempty"`
	// Scale is set only while the Service is diverted, and the replica count is the activator's business.
	Scale Scale `json:"scale,omitzero"`
	// WakeTimeout is how long a request may be held. Zero means the activator's default.
	WakeTimeout metav1.Duration `json:"wakeTimeout,omitzero"`
	// Fault says why no pod serves. If Permanent, requests do not wait for it to clear.
	Fault     string `json:"fault,omitempty"`
	Permanent bool   `json:"hopeless,omitempty"`
	// Proven is the manager's note of the last revision that it saw serve.
	Proven string `json:"proven,omitempty"`
}

// A Canary takes a share of the requests, while it has a ready pod.
type Canary struct {
	Pods    string `json:"pods"`
	Percent int64  `json:"percent"`
	// Trial is set while a manager judges it. Its answers and the stable pods' are then counted, as package report says.
	Trial string `json:"trial,omitempty"`
}

// Canaries returns all that get a share.
func (c ServiceConfig) Canaries() []Canary {
	if c.Canary == (Canary{}) {
		return c.Named
	}
	return append([]Canary{c.Canary}, c.Named...)
}

// Scale says how to set a workload's replica count.
type Scale struct {
	// Target is a Deployment, a Rollout or a ScaledObject.
	Target autoscalingv2.CrossVersionObjectReference `json:"target"`
	// Min is zero for a workload that may sleep.
	Min int32 `json:"min,omitempty"`
	// Idle is the time without a request after which it does. Zero means the activator's default.
	Idle metav1.Duration `json:"idle,omitzero"`
	// Metric is concurrency or rps. Without it, counts above zero are left to another autoscaler.
	Metric serving.RequestMetric `json:"metric,omitempty"`
	PerPod int32                 `json:"perPod,omitempty"`
	Max    int32                 `json:"max,omitempty"`
}

// IsSet reports whether there is anything to scale.
func (s Scale) IsSet() bool { return s.Target.Name != "" }

// ConfigOf returns the config of a Service, and whether it is offered to the activator in the given namespace.
func ConfigOf(s *corev1.Service, installation string) (config ServiceConfig, offered bool) {
	if s.Labels[Label] != RoleFront || json.Unmarshal([]byte(s.Annotations[ConfigAnnotation]), &config) != nil || config.Installation != installation {
		return ServiceConfig{}, false
	}
	return config, config.Pods != ""
}

// Roles selects the objects that have any of the roles.
func Roles(roles ...string) labels.Selector {
	in, _ := labels.NewRequirement(Label, selection.In, roles) // the roles are valid values
	return labels.NewSelector().Add(*in)
}

// Addresses maps the address of each endpoint to whether it is ready.
type Addresses map[string]bool

// AddressesOf lists the endpoints of slices.
func AddressesOf(all ...discoveryv1.EndpointSlice) Addresses {
	found := Addresses{}
	for _, slice := range all {
		for _, e := range slice.Endpoints {
			if len(e.Addresses) > 0 {
				found[e.Addresses[0]] = found[e.Addresses[0]] || ptr.Deref(e.Conditions.Ready, true)
			}
		}
	}
	return found
}

// Ready returns the ready addresses in order.
func (a Addresses) Ready() (ready []string) {
	for address, isReady := range a {
		if isReady {
			ready = append(ready, address)
		}
	}
	slices.Sort(ready)
	return ready
}

// EntryAddress returns the address of the replica that an entry leads to.
func EntryAddress(entry *discoveryv1.EndpointSlice) string {
	for address := range AddressesOf(*entry) {
		return address
	}
	return ""
}

func duration(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }

// PodsName is the name of the Service that always leads straight to a workload's pods.
func PodsName(workloadName string) string { return names.Label(workloadName, "-pods") }

// Headers that the activator takes from pods of its own namespace, such as the gateway's.
const (
	// ServiceHeader has the namespace/name of the Service that a request is meant for. A tenant can
	// forge an entry, and must not lead such a caller to another's port with it.
	ServiceHeader = "Berth-Service"
	// PodHeader has the address of the pod to prefer.
	PodHeader = "Berth-Pod"
)
