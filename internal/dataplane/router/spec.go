package router

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/contract/graph"
)

// unlimited stands for no timeout, and keeps sums of times from overflowing.
const unlimited = 365 * 24 * time.Hour

// Timeouts are the graph's routerTimeouts.
type Timeouts struct {
	Read, Write, Idle, Step time.Duration
}

// A Spec is a valid graph in which every service has its URL.
type Spec struct {
	nodes    graph.Nodes
	Timeouts Timeouts
}

// ParseSpec reads an InferenceGraph's spec from JSON.
func ParseSpec(text string) (Spec, error) {
	var given struct {
		Nodes    graph.Nodes             `json:"nodes"`
		Timeouts v1alpha1.RouterTimeouts `json:"routerTimeouts"`
	}
	if err := json.Unmarshal(usertext.Decode([]byte(text)), &given); err != nil {
		return Spec{}, fmt.Errorf("not the JSON of an InferenceGraph's spec: %w", err)
	}
	path := field.NewPath("nodes")
	var errs field.ErrorList
	for name, node := range given.Nodes {
		for i, step := range node.Steps {
			if step.ServiceName != "" && step.ServiceURL == "" {
				errs = append(errs, field.Required(path.Key(name).Child("steps").Index(i).Child("serviceUrl"), "the router cannot look up a serviceName"))
			} else {
				node.Steps[i].ServiceName = ""
			}
		}
	}
	if errs = append(errs, graph.Validate(given.Nodes, path)...); len(errs) > 0 {
		return Spec{}, errs.ToAggregate()
	}
	t := given.Timeouts
	return Spec{given.Nodes, Timeouts{
		Read: seconds(t.ServerRead, 60), Write: seconds(t.ServerWrite, 60), Idle: seconds(t.ServerIdle, 180), Step: seconds(t.ServiceClient, 0),
	}}, nil
}

func seconds(given *int64, fallback int64) time.Duration {
	if n := ptr.Deref(given, fallback); n > 0 && n < int64(unlimited.Seconds()) {
		return time.Duration(n) * time.Second
	}
	return unlimited
}

type node struct {
	name  string
	kind  v1alpha1.RouterType
	steps []*step
}

type step struct {
	// title names the step in an error, and quotedKey in an Ensemble's reply.
	title     string
	quotedKey []byte
	// A step runs node if that is set, and otherwise calls url. invalid is set if the URL could not be parsed.
	node    *node
	url     *url.URL
	invalid error

	condition                           graph.Condition
	weight                              int64
	hard, takesResponse, mapPredictions bool
	meter                               *meter
	// renewed is the second in which a call last closed its connection.
	renewed atomic.Int64
}

// renews picks one call in each second to close its connection. A Service picks a pod for each
// connection, so a busy pool would never reach a new replica, a canary or the activator.
func (s *step) renews() bool {
	now, last := time.Now().Unix(), s.renewed.Load()
	return now != last && s.url.Scheme == "http" && s.renewed.CompareAndSwap(last, now) && last != 0
}

// compile links the nodes, and returns the root.
func compile(specs graph.Nodes, m *metrics) *node {
	nodes := make(map[string]*node, len(specs))
	for name, spec := range specs {
		nodes[name] = &node{name: name, kind: spec.RouterType}
	}
	for name, n := range nodes {
		for i, spec := range specs[name].Steps {
			key := graph.StepKey(spec, i)
			s := &step{
				title: fmt.Sprintf("step %q of node %q", key, name), meter: m.step(name, key),
				weight: ptr.Deref(spec.Weight, 0), hard: spec.Dependency == v1alpha1.Hard,
				takesResponse: i > 0 && strings.TrimSpace(spec.Data) == graph.Response, mapPredictions: spec.MapPredictionsToInstances,
			}
			s.quotedKey, _ = json.Marshal(key)                    // a string always marshals
			s.condition, _ = graph.ParseCondition(spec.Condition) // valid wherever it is used
			if spec.NodeName != "" {
				s.node = nodes[spec.NodeName]
			} else {
				s.url, s.invalid = graph.ParseURL(spec.ServiceURL)
			}
			n.steps = append(n.steps, s)
		}
	}
	return nodes[graph.Root]
}
