package trainedmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/decode"
)

const (
	reasonNoMemory = "MemoryResourceNotAvailable"
	// maxList is within the limit of a ConfigMap.
	maxList = 1_000_000
)

// A claim is one model's share of its service.
type claim struct {
	model *v1alpha1.TrainedModel
	// listed is the model's entry in the ConfigMap, or nil.
	listed *sidecarapi.Spec
	// fits is the state of MemoryResourceAvailable.
	fits conditions.State
	// heldBack is true if the model's spec would be listed, but for a signature policy.
	heldBack bool
}

// An access says which changes a list may have. Models can always leave it.
type access int

const (
	removeOnly access = iota
	editListed
	addModels
)

// allocate decides which models fit limit. Those that are listed already keep their place and
// their memory, and the others follow by age.
func allocate(models []v1alpha1.TrainedModel, listed []sidecarapi.Model, limit resource.Quantity, may access) []claim {
	entries := make(map[string]*sidecarapi.Spec, len(listed))
	for i := range listed {
		entries[listed[i].Name] = &listed[i].Spec
	}
	var held, waiting []claim
	for i := range models {
		switch c := (claim{model: &models[i], listed: entries[models[i].Name]}); {
		case c.model.DeletionTimestamp != nil:
		case c.listed != nil:
			held = append(held, c)
		default:
			waiting = append(waiting, c)
		}
	}
	byAge := func(a, b claim) int {
		return cmp.Or(a.model.CreationTimestamp.Compare(b.model.CreationTimestamp.Time), cmp.Compare(a.model.Name, b.model.Name))
	}
	slices.SortFunc(held, byAge)
	slices.SortFunc(waiting, byAge)

	claims, left := slices.Concat(held, waiting), budget{limit: limit}
	// Space for the present list is set aside first, so that an edit to one entry cannot push out another.
	for _, c := range held {
		left.bytes += entrySize(c.model.Name, c.listed)
	}
	for i := range claims {
		left.admit(&claims[i], may)
	}
	return claims
}

type budget struct {
	limit, used resource.Quantity
	bytes       int
}

func (b *budget) admit(c *claim, may access) {
	model := c.model.Spec.Model
	want := &sidecarapi.Spec{StorageURI: strings.TrimSpace(model.StorageURI), Framework: model.Framework, Memory: model.Memory.String()}
	used, bytes := b.used.DeepCopy(), b.bytes+entrySize(c.model.Name, want)-entrySize(c.model.Name, c.listed)
	used.Add(model.Memory)
	switch fault := cmp.Or[error](decode.Fault(c.model), validate(c.model).ToAggregate()); {
	case fault != nil:
		c.fits = conditions.State{Status: metav1.ConditionFalse, Reason: "InvalidSpec", Message: fault.Error(), Stalled: true}
	case b.limit.IsZero() && used.Sign() > 0:
		c.fits = conditions.False(reasonNoMemory, "the service's predictor has no memory limit to share out; set its resources.limits.memory")
	case used.Cmp(b.limit) > 0:
		// The memory in use is left out: it would rewrite every waiting model whenever another changes.
		c.fits = conditions.False(reasonNoMemory, fmt.Sprintf(
			"its %s and the service's other models exceed the predictor's memory limit of %s; raise that, or delete a model", want.Memory, &b.limit))
	case bytes > maxList:
		c.fits = conditions.False(reasonNoMemory, "the service's list of models has reached the size limit of a ConfigMap; use another service")
	default:
		c.fits, b.bytes = conditions.True("", ""), bytes
		if may == addModels || (may == editListed && c.listed != nil) {
			c.listed = want
		}
		c.heldBack = may == removeOnly && (c.listed == nil || *c.listed != *want)
	}
	if c.isAllocated() {
		b.used = used
	}
}

// isAllocated reports whether the model counts against the limit. One that is loaded does, even if
// the limit has been lowered since.
func (c claim) isAllocated() bool { return c.fits.IsTrue() || c.listed != nil }

func entrySize(name string, spec *sidecarapi.Spec) int {
	if spec == nil {
		return 0
	}
	text, _ := json.Marshal(sidecarapi.Model{Name: name, Spec: *spec}) // strings always marshal
	return len(text) + len(",")
}

// list returns the content of the ConfigMap.
func list(claims []claim) string {
	models := []sidecarapi.Model{}
	for _, c := range claims {
		if c.listed != nil {
			models = append(models, sidecarapi.Model{Name: c.model.Name, Spec: *c.listed})
		}
	}
	slices.SortFunc(models, func(a, b sidecarapi.Model) int { return cmp.Compare(a.Name, b.Name) })
	text, _ := json.Marshal(models) // strings always marshal
	return string(text)
}
