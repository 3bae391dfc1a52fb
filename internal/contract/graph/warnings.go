package graph

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

// ParseURL reads a step's serviceUrl. Its error does not repeat the URL, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("serviceUrl is not a URL such as http://host/path")
	}
	return u, nil
}

// Warnings reports what a router would ignore, or fail at only when a request gets there.
func Warnings(nodes Nodes, path *field.Path) (warnings []string) {
	if len(nodes) > maxNodes {
		return nil
	}
	reached := walk{nodes: nodes, path: path, calls: map[string]int{}}
	reached.visit(Root)
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node, at := nodes[name], path.Key(name)
		if _, found := reached.calls[name]; !found {
			warnings = append(warnings, at.String()+": has no effect, since no step leads here from root")
		} else if len(node.Steps) == 0 {
			warnings = append(warnings, at.String()+": has no steps, so a request that gets here fails")
		}
		for i, step := range node.Steps {
			for _, warning := range stepWarnings(node.RouterType, step) {
				warnings = append(warnings, at.Child("steps").Index(i).String()+"."+warning)
			}
		}
	}
	return warnings
}

func stepWarnings(in v1alpha1.RouterType, step v1alpha1.InferenceStep) (warnings []string) {
	warn := func(applies bool, text string) {
		if applies {
			warnings = append(warnings, text)
		}
	}
	sequence, ignored := in == v1alpha1.Sequence, ": has no effect in this "+string(in)
	data := strings.TrimSpace(step.Data)
	_, err := ParseURL(step.ServiceURL)
	warn(step.ServiceURL != "" && err != nil, "serviceUrl: is not a URL such as http://host/path, so each call fails")
	warn(sequence && data != "" && data != Request && data != Response, "data: is neither $request nor $response, and counts as $request")
	warn(!sequence && data != "" && data != Request, "data"+ignored)
	warn(!sequence && step.MapPredictionsToInstances, "mapPredictionsToInstances"+ignored)
	warn(in != v1alpha1.Splitter && step.Weight != nil, "weight"+ignored)
	warn(!sequence && in != v1alpha1.Switch && step.Condition != "", "condition"+ignored)
	warn(!sequence && in != v1alpha1.Ensemble && step.Dependency != "", "dependency"+ignored)
	warn(in == v1alpha1.Switch && step.Condition == "", "condition: is empty, so the step never runs; write @this for a default branch")
	return warnings
}
