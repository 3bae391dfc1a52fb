package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/internal/operator/decode"
)

// A section is the value of one key.
type section interface {
	// complete normalizes the section, and reports what is wrong with it.
	complete(defaults *Settings, path *field.Path) field.ErrorList
}

// Sections maps each key to the place of its value. A value that is no section has no rules.
func (s *Settings) Sections() map[string]any {
	return map[string]any{
		"deploy":                 &s.Deploy,
		"ingress":                &s.Ingress,
		"inferenceService":       &s.InferenceService,
		"explainers":             &s.Explainers,
		"storageInitializer":     &s.StorageInitializer,
		"credentials":            &s.Credentials,
		"metricsAggregator":      &s.MetricsAggregator,
		"service":                &s.Service,
		"security":               &s.Security,
		"autoscaler":             &s.Autoscaler,
		"opentelemetryCollector": &s.Collector,
		"multiNode":              &s.MultiNode,
		"monitoring":             &s.Monitoring,
		"openshift":              &s.OpenShift,
		"localModel":             &s.LocalModel,
		"agent":                  &s.Agent,
		"logger":                 &s.Logger,
		"router":                 &s.Router,
		"rollout":                &s.Rollout,

		"llmInferenceService":               &s.LLM.Service,
		"scheduler":                         &s.LLM.Scheduler,
		"autoscaling-wva-controller-config": &s.LLM.Autoscaler,
	}
}

// Parse lays a ConfigMap's data over the defaults. Unknown keys and fields are ignored, since the
// ConfigMap is shared with other managers and versions. The settings are valid only if there are
// no faults, which are listed by key.
func Parse(in Installation, data map[string]string) (s *Settings, faults map[string]error) {
	s, faults = Defaults(in), map[string]error{}
	if strings.TrimSpace(data["security"]) != "" {
		s.Security = Security{} // as in KServe, this key withholds the token unless it says otherwise
	}
	for key, target := range s.Sections() {
		if err := parseSection(data[key], target, Defaults(in), field.NewPath(key)); err != nil {
			faults[key] = err
		}
	}
	return s, faults
}

func parseSection(text string, target any, defaults *Settings, path *field.Path) error {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if text == "" {
		return nil
	}
	data, err := trimStrings(text)
	if err != nil {
		return fmt.Errorf("%s: not valid JSON: %w", path, err)
	}
	// encoding/json takes a field's name in any letter case, and KServe's settings may rely on that.
	if err := json.Unmarshal(data, target); err != nil {
		return cmp.Or[error](decode.Lenient(data, target, path).ToAggregate(), fmt.Errorf("%s: %w", path, err))
	}
	if s, ok := target.(section); ok {
		return s.complete(defaults, path).ToAggregate()
	}
	return nil
}

// trimStrings removes stray white space around every string in a JSON document.
func trimStrings(text string) ([]byte, error) {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:syntax.Offset], "\n"), err)
		}
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader([]byte(text)))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	return json.Marshal(trim(tree))
}

func trim(node any) any {
	switch node := node.(type) {
	case string:
		return strings.TrimSpace(node)
	case map[string]any:
		for key := range node {
			node[key] = trim(node[key])
		}
	case []any:
		for i := range node {
			node[i] = trim(node[i])
		}
	}
	return node
}

func describe(faults map[string]error) string {
	var messages []string
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		messages = append(messages, faults[key].Error())
	}
	return strings.Join(messages, "; ")
}
