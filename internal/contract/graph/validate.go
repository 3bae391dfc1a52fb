// Package graph holds the rules of an InferenceGraph's nodes, which the webhook, the controller
// and the router share.
package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

const (
	// Root is the node at which each request starts.
	Root = "root"
	// Response is the data of a step that takes the previous step's reply.
	Response = "$response"
	// Request is the data of a step that takes its node's input.
	Request = "$request"
	// TotalWeight is what the weights of a Splitter add up to.
	TotalWeight = 100

	maxNodes = 256
	// maxCalls bounds the work of one request, which doubles with each level of shared nodes.
	maxCalls = 1000
)

// Nodes are a graph's nodes by name.
type Nodes = map[string]v1alpha1.InferenceRouter

// StepKey returns a step's name, or its index if it has none.
func StepKey(step v1alpha1.InferenceStep, index int) string {
	return cmp.Or(step.Name, strconv.Itoa(index))
}

// Validate reports what would keep a router from running nodes.
func Validate(nodes Nodes, path *field.Path) (errs field.ErrorList) {
	if len(nodes) > maxNodes {
		return field.ErrorList{field.TooMany(path, len(nodes), maxNodes)}
	}
	if _, found := nodes[Root]; !found {
		errs = append(errs, field.Required(path.Key(Root), "each request starts at the node of this name"))
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		errs = append(errs, validateNode(nodes, nodes[name], path.Key(name))...)
	}
	return append(errs, validateShape(nodes, path)...)
}

func validateNode(nodes Nodes, node v1alpha1.InferenceRouter, path *field.Path) (errs field.ErrorList) {
	types := []v1alpha1.RouterType{v1alpha1.Sequence, v1alpha1.Switch, v1alpha1.Ensemble, v1alpha1.Splitter}
	if !slices.Contains(types, node.RouterType) {
		errs = append(errs, field.NotSupported(path.Child("routerType"), node.RouterType, types))
	}
	keys := map[string]bool{}
	for i, step := range node.Steps {
		at := path.Child("steps").Index(i)
		// In an Ensemble's reply, an index and a name can collide too.
		if key := StepKey(step, i); step.Name != "" || node.RouterType == v1alpha1.Ensemble {
			if keys[key] {
				errs = append(errs, field.Duplicate(at.Child("name"), key))
			}
			keys[key] = true
		}
		errs = append(errs, validateTarget(nodes, step, at)...)
		errs = append(errs, validateCondition(node.RouterType, i, step.Condition, at.Child("condition"))...)
	}
	if node.RouterType == v1alpha1.Splitter {
		errs = append(errs, validateWeights(node.Steps, path.Child("steps"))...)
	}
	return errs
}

func validateTarget(nodes Nodes, step v1alpha1.InferenceStep, path *field.Path) field.ErrorList {
	given := slices.DeleteFunc([]string{step.NodeName, step.ServiceName, step.ServiceURL}, func(s string) bool { return s == "" })
	_, known := nodes[step.NodeName]
	switch {
	case len(given) == 0:
		return field.ErrorList{field.Required(path, "set one of nodeName, serviceName and serviceUrl")}
	case len(given) > 1:
		return field.ErrorList{field.Forbidden(path, "set only one of nodeName, serviceName and serviceUrl")}
	case step.NodeName != "" && !known:
		return field.ErrorList{field.Invalid(path.Child("nodeName"), step.NodeName,
			"the graph has no such node; it has "+strings.Join(slices.Sorted(maps.Keys(nodes)), ", "))}
	}
	return nil
}

func validateCondition(in v1alpha1.RouterType, index int, condition string, path *field.Path) field.ErrorList {
	switch {
	case condition == "" || (in != v1alpha1.Sequence && in != v1alpha1.Switch):
		return nil
	case in == v1alpha1.Sequence && index == 0:
		return field.ErrorList{field.Forbidden(path, "a Sequence tests the previous reply, and the first step has none; use a Switch to test the input")}
	}
	if _, err := ParseCondition(condition); err != nil {
		return field.ErrorList{field.Invalid(path, fmt.Sprintf("%.200s", condition), err.Error())}
	}
	return nil
}

func validateWeights(steps []v1alpha1.InferenceStep, path *field.Path) (errs field.ErrorList) {
	var total int64
	for i, step := range steps {
		switch at := path.Index(i).Child("weight"); {
		case step.Weight == nil:
			errs = append(errs, field.Required(at, "each step of a Splitter needs its percentage"))
		case *step.Weight < 0 || *step.Weight > TotalWeight:
			errs = append(errs, field.Invalid(at, *step.Weight, "must be from 0 to 100"))
		default:
			total += *step.Weight
		}
	}
	if len(errs) == 0 && total != TotalWeight {
		errs = append(errs, field.Invalid(path, total, "the weights of a Splitter must total 100"))
	}
	return errs
}

// validateShape refuses cycles, and graphs that make too many calls.
func validateShape(nodes Nodes, path *field.Path) field.ErrorList {
	w := walk{nodes: nodes, path: path, calls: map[string]int{}}
	if w.visit(Root) > maxCalls {
		w.errs = append(w.errs, field.Forbidden(path, fmt.Sprintf("one request could run more than %d steps", maxCalls)))
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		w.visit(name)
	}
	return w.errs
}

// A walk goes through a graph depth first.
type walk struct {
	nodes Nodes
	path  *field.Path
	trail []string
	// calls holds the result of each finished visit.
	calls map[string]int
	errs  field.ErrorList
}

// visit returns the most steps that one run of a node can take, or more than maxCalls.
func (w *walk) visit(name string) (calls int) {
	if calls, done := w.calls[name]; done {
		return calls
	}
	w.trail = append(w.trail, name)
	node := w.nodes[name]
	for i, step := range node.Steps {
		n := 1
		if start := slices.Index(w.trail, step.NodeName); step.NodeName != "" && start >= 0 {
			w.errs = append(w.errs, field.Invalid(w.path.Key(name).Child("steps").Index(i).Child("nodeName"), step.NodeName,
				"it closes the cycle "+strings.Join(w.trail[start:], " -> ")+" -> "+step.NodeName))
		} else if step.NodeName != "" {
			n += w.visit(step.NodeName)
		}
		if node.RouterType == v1alpha1.Switch || node.RouterType == v1alpha1.Splitter {
			calls = max(calls, n)
		} else {
			calls = min(calls+n, maxCalls+1)
		}
	}
	w.trail, w.calls[name] = w.trail[:len(w.trail)-1], calls
	return calls
}
