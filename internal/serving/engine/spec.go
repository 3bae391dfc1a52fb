// Package engine runs the workloads of every kind of resource: predictors, transformers, graphs'
// routers and language models. It holds a revision, sets replicas, points the autoscaler, lets a
// workload sleep, and takes a canary to its promotion or back.
//
// A controller translates its API into one Spec for each workload. Observe reads the cluster, Plan
// decides without touching it, and Execute carries out the steps. Runner.Run does all three.
package engine

import (
	"cmp"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/serving/restore"
	"github.com/berth-serving/berth/internal/serving/revision"
)

// A Spec is what a resource wants of one workload.
type Spec struct {
	Owner Owner
	// Name is unique among the owner's workloads, and starts the names of this one's revisions.
	Name string
	// Title is what messages call the workload.
	Title string
	// Slots has one entry, or two if the workload can have a canary.
	Slots []Slot
	// Service names the Service in front of the pods, or is empty. Headless applies to a new one.
	Service  string
	Headless bool
	Renderer Renderer
	// Offer, if set, tells the gateway of a language model. The engine adds where its pods are.
	// KeepsOffer leaves the stored one in its place, while the resource cannot be resolved.
	Offer      *offer.Offer
	KeepsOffer bool
	// Picker, if set, returns the endpoint picker of a slot's pods, for the offer.
	Picker func(slot int) *offer.Pods
	Server Server

	Stopped bool
	// Fault, if set, is why the workload cannot be rendered. It is then the workload's outcome, and holds back those that run together with it.
	Fault error
	// Frozen keeps the revisions that the workload has, whatever the spec says. A new workload still starts.
	Frozen bool
	// Noted is what the resource's annotation says of this workload.
	Noted   restore.Rollout
	Scaling Scaling
	Canary  Canary

	// Downloaders name the init containers that fetch the model.
	Downloaders []string
	// Elects is true if the pods choose a leader, which alone is ready.
	Elects bool
	// Remedy tells the owner how to make old pods give their resources to new ones.
	Remedy string
}

// Server says how the manager reaches the workload's model servers, for samples and metrics.
type Server struct {
	// Port is zero for the one that the workload's Service leads to.
	Port int32
	// Pods, if set, picks those of a slot's pods that take requests.
	Pods labels.Selector
	// TLS and Metrics are nil for plain HTTP, and for a built-in engine.
	TLS     *offer.TLS
	Metrics *v1alpha2.EngineMetrics
}

// Owner is the resource that a workload belongs to.
type Owner struct {
	Kind string
	client.ObjectKey
	UID types.UID
}

// A Slot is a place where one revision runs. A Deployment cannot be renamed, so a promoted canary
// stays in its slot, and the two slots take turns as the stable one. Its objects have only a type and a name.
type Slot struct {
	Workload client.Object
	// Replaces, if set, is the workload of another kind that the slot may have had. It serves until Workload does.
	Replaces client.Object
	Pods     labels.Selector
	// Workers, if set, is a separate Deployment for a revision's second template.
	Workers    client.Object
	WorkerPods labels.Selector
}

// A Renderer makes the objects of one kind of resource. Its methods are pure, and take the index of a slot.
type Renderer interface {
	// Desired returns the spec's revision, or nil while that cannot be resolved.
	Desired(slot int) (*revision.Desired, error)
	// Workload returns what runs a revision. With nil replicas, the count is someone else's. Live may be nil.
	Workload(slot int, r *revision.Revision, replicas *int32, live client.Object) (Objects, error)
	// Service returns one that selects the slot's pods. Live is the stored one, and may be empty.
	Service(slot int, r *revision.Revision, live *corev1.Service, pods []corev1.Pod) *corev1.Service
	// Autoscaler returns the objects that scale a workload as Scaling.By says.
	Autoscaler(slot int, target autoscalingv2.CrossVersionObjectReference) ([]client.Object, error)
}

// Objects are what runs one revision.
type Objects struct {
	// First must exist before the pods do, as their ServiceAccount must.
	First    []client.Object
	Workload client.Object
	// Workers may be nil.
	Workers client.Object
}

// A Scaler is what sets a workload's replica count.
type Scaler int

// The scalers.
const (
	// External leaves the count to the owner.
	External Scaler = iota
	// Fixed keeps Scaling.Min replicas.
	Fixed
	HPA
	KEDA
	// ActivatorOnly keeps at least Scaling.Min replicas while no activator scales the workload.
	ActivatorOnly
	// Queue has the manager follow the load of the engines.
	Queue
)

// Scaling says how a workload's replica count is set.
type Scaling struct {
	By       Scaler
	Min, Max int32
	// Target is for Queue, and is zero for the default.
	Target int32
	// Floor is a count that the manager raises the workload to at once, whoever scales it.
	Floor int32
	// HPAName and ScaledObjectName are empty for a workload that never has these.
	HPAName, ScaledObjectName string
	// Activator is nil for a workload that the activator never serves. While that scales on
	// requests, it takes the place of By.
	Activator *activation.Request
}

// Canary says how a new revision takes over from the stable one, and who else gets a share of its requests.
type Canary struct {
	// Possible is false for a workload that cannot run two revisions.
	Possible bool
	// Percent is the new revision's share of requests. Unset or 100, it replaces the stable one.
	Percent *int64
	// Rollout has its steps and checks.
	Rollout serving.RolloutSpec
	// Approved and Retried are the values of the resource's annotations. Observe fills them in.
	Approved, Retried string
	// Passive is for a workload that runs together with another, and whose own edits start no canary.
	Passive bool
	// Deadline is how long it may take to become ready.
	Deadline time.Duration
	// HasServed is true if the resource's status shows that the workload has answered before.
	HasServed bool
	// Named are other workloads that get a share of this one's requests.
	Named []Named
	// AllPods selects the pods of both slots, and those of Named. It is nil if no selector can.
	AllPods map[string]string
	// Public is true if the workload has a route, and Weighted if that can split requests by itself.
	Public, Weighted bool
	// Entry is false if the resource's requests reach the workload through another one.
	Entry bool
}

// A Named canary is a workload of its own, which has been run earlier in the pass.
type Named struct {
	Name    string
	Percent int64
	// Direct and Available are from its Result.
	Direct    *corev1.Service
	Available int32
}

func (c Canary) asked() int64 { return min(max(ptr.Deref(c.Percent, 100), 0), 100) }

// IsWanted reports whether the owner wants an edit to prove itself before it gets all requests.
func (c Canary) IsWanted() bool {
	return c.asked() < 100 || len(c.Rollout.Steps)+len(c.Rollout.Samples) > 0
}

// ShapeFact is the key in Revision.Facts of what two revisions must agree on to run side by side.
const ShapeFact = "shape"

// defaultDeadline is that of a Deployment.
const defaultDeadline = 10 * time.Minute

// Deadline reads the annotation that sets Canary.Deadline.
func Deadline(annotation string) time.Duration {
	deadline, _ := activation.ParseTimeout(annotation)
	return cmp.Or(deadline, defaultDeadline)
}
