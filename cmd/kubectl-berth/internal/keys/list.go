package keys

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// A State says whether the gateway takes a key.
type State string

// The states. While a key is Rotating, the one from before works too.
const (
	Active   State = "Active"
	Rotating State = "Rotating"
	Expired  State = "Expired"
	Revoked  State = "Revoked"
)

func stateOf(spec *berthv1alpha1.APIKeySpec, now time.Time) State {
	switch {
	case spec.Revoked:
		return Revoked
	case spec.ExpiresAt != nil && !spec.ExpiresAt.After(now):
		return Expired
	case spec.Previous != nil && spec.Previous.ExpiresAt.After(now):
		return Rotating
	}
	return Active
}

// An Item describes a key, without its hash.
type Item struct {
	Namespace string               `json:"namespace"`
	Name      string               `json:"name"`
	State     State                `json:"state"`
	ExpiresAt *metav1.Time         `json:"expiresAt,omitempty"`
	Models    []string             `json:"models,omitempty"`
	Limits    berthv1alpha1.Limits `json:"limits,omitzero"`
}

// A List is what `key list` shows.
type List struct {
	Items []Item `json:"items"`
}

// Describe returns the list of some keys.
func Describe(all []*berthv1alpha1.APIKey, now time.Time) List {
	list := List{Items: []Item{}}
	for _, key := range all {
		item := Item{key.Namespace, key.Name, stateOf(&key.Spec, now), key.Spec.ExpiresAt, key.Spec.Models, key.Spec.Limits}
		if key.DeletionTimestamp != nil { // The gateway does not wait for a finalizer.
			item.State = Revoked
		}
		list.Items = append(list.Items, item)
	}
	return list
}

// Print writes the list as a table.
func (l List) Print(w terminal.Writer) {
	rows := [][]string{{"NAMESPACE", "NAME", "STATE", "EXPIRES", "MODELS", "LIMITS"}}
	for _, item := range l.Items {
		expires := "never"
		if item.ExpiresAt != nil {
			expires = item.ExpiresAt.UTC().Format(time.RFC3339)
		}
		rows = append(rows, []string{item.Namespace, item.Name, string(item.State), expires, cmp.Or(strings.Join(item.Models, ","), "all"), describeLimits(item.Limits)})
	}
	w.Table(rows)
}

func describeLimits(limits berthv1alpha1.Limits) string {
	var set []string
	for _, limit := range LimitsOf(&limits) {
		if *limit.Value != nil {
			set = append(set, fmt.Sprintf("%s=%d", limit.Flag, **limit.Value))
		}
	}
	return cmp.Or(strings.Join(set, ","), "none")
}
