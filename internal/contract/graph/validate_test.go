package graph_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/contract/graph"
	"github.com/berth-serving/berth/internal/testing/property"
)

var path = field.NewPath("nodes")

// parse reads nodes in which URL stands for a step's target.
func parse(t *testing.T, text string) (nodes graph.Nodes) {
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(text, "URL", "serviceUrl: 'http://a'")+"}"), &nodes))
	return nodes
}

func root(kind, steps string) string {
	return "root: {routerType: " + kind + ", steps: [" + steps + "]}"
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"a: {routerType: Sequence}":                               "nodes[root]: Required",
		root("Loop", "{URL}"):                                     "nodes[root].routerType: Unsupported",
		root("Sequence", "{name: a, URL}, {name: a, URL}"):        `steps[1].name: Duplicate value: "a"`,
		root("Ensemble", "{name: '1', URL}, {URL}"):               `steps[1].name: Duplicate value: "1"`,
		root("Sequence", "{}"):                                    "steps[0]: Required",
		root("Sequence", "{URL, serviceName: a}"):                 "steps[0]: Forbidden",
		root("Sequence", "{nodeName: rot}"):                       `steps[0].nodeName: Invalid value: "rot": the graph has no such node; it has root`,
		root("Sequence", "{URL, condition: a}"):                   "steps[0].condition: Forbidden",
		root("Switch", "{URL, condition: 'a.#(b'}"):               `steps[0].condition: Invalid value: "a.#(b": a closing ')' is missing`,
		root("Splitter", "{URL}"):                                 "steps[0].weight: Required",
		root("Splitter", "{URL, weight: 60}"):                     "must total 100",
		root("Splitter", "{URL, weight: 101}, {URL, weight: -1}"): "must be from 0 to 100",
		root("Sequence", "{nodeName: a}") + ", a: {routerType: Switch, steps: [{nodeName: b}]}, b: {routerType: Ensemble, steps: [{nodeName: a}]}": "the cycle a -> b -> a",
	} {
		assert.ErrorContains(t, graph.Validate(parse(t, text), path).ToAggregate(), want, text)
	}
}

func TestAGraphThatDoublesAtEachLevelIsRefused(t *testing.T) {
	text := root("Ensemble", "{nodeName: n0}")
	for i := range 100 {
		text += fmt.Sprintf(", n%d: {routerType: Ensemble, steps: [{nodeName: n%d}, {nodeName: n%[2]d}]}", i, i+1)
	}
	errs := graph.Validate(parse(t, text+", n100: {routerType: Sequence, steps: [{URL}]}"), path)
	assert.ErrorContains(t, errs.ToAggregate(), "more than 1000 steps")
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		root("Sequence", "{URL}, {URL, data: $response, condition: a, dependency: Hard}"): "",
		root("Sequence", "{URL}") + ", spare: {routerType: Sequence}":                     "nodes[spare]: has no effect",
		root("Sequence", ""):                         "nodes[root]: has no steps",
		root("Sequence", "{serviceUrl: a.b/c}"):      "nodes[root].steps[0].serviceUrl:",
		root("Sequence", "{URL, data: $response.x}"): "nodes[root].steps[0].data:",
		root("Ensemble", "{URL, weight: 5}"):         "nodes[root].steps[0].weight:",
		root("Switch", "{URL}"):                      "nodes[root].steps[0].condition: is empty",
	} {
		nodes := parse(t, text)
		assert.Empty(t, graph.Validate(nodes, path), text)
		got := strings.Join(graph.Warnings(nodes, path), "\n")
		assert.True(t, strings.HasPrefix(got, want) && (got == "") == (want == ""), "%s: %s", text, got)
	}
}

func TestACycleIsFoundExactlyWhenThereIsOne(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		const size = 5
		var reaches [size][size]bool
		nodes := graph.Nodes{}
		for from := range size {
			node := v1alpha1.InferenceRouter{RouterType: v1alpha1.Sequence}
			for _, to := range rapid.SliceOfN(rapid.IntRange(0, size-1), 0, 2).Draw(t, "edges") {
				node.Steps, reaches[from][to] = append(node.Steps, v1alpha1.InferenceStep{NodeName: strconv.Itoa(to)}), true
			}
			nodes[strconv.Itoa(from)] = node
		}
		nodes[graph.Root] = v1alpha1.InferenceRouter{RouterType: v1alpha1.Sequence}
		cyclic := false
		for via := range size {
			for from := range size {
				for to := range size {
					reaches[from][to] = reaches[from][to] || (reaches[from][via] && reaches[via][to])
				}
				cyclic = cyclic || reaches[from][from]
			}
		}
		assert.Equal(t, cyclic, len(graph.Validate(nodes, path)) > 0)
	})
}

func TestConditions(t *testing.T) {
	const document = `{"source":"client","off":false,"a.b":null,"instances":[{"n":11,"s":"a)b"}]}`
	for text, matches := range map[string]bool{
		"@this": true, "off": true, `a\.b`: true, "absent": false, "[@this].#(source==client)\r\n": true,
		"instances.#(n>10)": true, "instances.#(n>11)": false, `instances.#(s=="a)b")`: true, "instances.#(s%*b)": true, "": false,
	} {
		condition, err := graph.ParseCondition(text)
		require.NoError(t, err, text)
		assert.Equal(t, matches, condition.Matches([]byte(document)), text)
	}
	for _, text := range []string{"a.#(b", "a)", "a.#(b]", `a.#(b=="c)`, `a\`, "a.", "a==1", "a>1", "$.a", strings.Repeat("a", 5000)} {
		_, err := graph.ParseCondition(text)
		assert.Error(t, err, text)
	}
}

func TestNoConditionPanics(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune(`a0.#@|()[]{}"\=!%*, `)), 0, 12, -1).Draw(t, "condition")
		if condition, err := graph.ParseCondition(text); err == nil {
			assert.NotPanics(t, func() { condition.Matches([]byte(`{"a":[{"a":0}]}`)) })
		}
	})
}
