package router_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNodes(t *testing.T) {
	const (
		big     = `{"predictions":[12345678901234567890123, 1.10],"id":1}`
		noRoute = `{"error":"Failed to process request","cause":"None of the routes matched with the switch condition"}`
		timeout = "routerTimeouts: {serviceClient: 1}, "
	)
	pets := "{to: /wrap/none}, {to: /wrap/dog, condition: '[@this].#(pet==dog)'}, {to: /wrap/any, condition: pet}"
	// A want that starts with ~ is a regular expression.
	for name, tc := range map[string]struct {
		spec, input string
		status      int
		want        string
	}{
		"$response":               {root("Sequence", "{to: /wrap/a, data: $response}, {to: /wrap/b, data: $response}"), "1", 200, `{"b":{"a":1}}`},
		"$request":                {root("Sequence", "{to: /wrap/a}, {to: /wrap/b, data: $request}, {to: /wrap/c}"), "1", 200, `{"c":1}`},
		"$request is the node's":  {root("Sequence", "{to: /wrap/a}, {nodeName: in, data: $response}", node("in", "Sequence", "{to: /text}, {to: /wrap/b}")), "1", 200, `{"b":{"a":1}}`},
		"predictions":             {root("Sequence", "{to: /wrap/a, mapPredictionsToInstances: true}"), big, 200, `{"a":{"instances":[12345678901234567890123, 1.10]}}`},
		"no predictions":          {root("Sequence", "{to: /wrap/a, mapPredictionsToInstances: true}"), `{"predictions":[]}`, 200, `{"a":{"predictions":[]}}`},
		"a condition holds":       {root("Sequence", "{to: /wrap/a}, {to: /wrap/b, condition: a}"), "false", 200, `{"b":false}`},
		"a condition ends it":     {root("Sequence", "{to: /wrap/a}, {to: /wrap/b, condition: x}"), "1", 200, `{"a":1}`},
		"it ends on a failure":    {root("Sequence", "{to: /fail/400}, {to: /wrap/b, condition: x}"), "1", 400, `{"failed":400}`},
		"a condition on text":     {root("Sequence", "{to: /text}, {to: /wrap/b, condition: x}"), "1", 500, `~"cause":"invalid response"`},
		"a Soft failure":          {root("Sequence", "{to: /fail/400}, {to: /wrap/b, data: $response}"), "1", 200, `{"b":{"failed":400}}`},
		"a Hard failure":          {root("Sequence", "{to: /fail/418, dependency: Hard}, {to: /wrap/b}"), "1", 418, `{"failed":418}`},
		"a Soft step is down":     {root("Sequence", "{to: /drop}, {to: /wrap/b}"), "1", 200, `{"b":1}`},
		"its reply is needed":     {root("Sequence", "{to: /drop, name: a}, {to: /wrap/b, data: $response}"), "1", 500, `~step \\"a\\" of node \\"root\\": `},
		"a fallback":              {root("Sequence", "{to: /drop}, {to: /wrap/b, condition: error}"), "1", 200, `{"b":1}`},
		"a bad URL":               {root("Sequence", "{serviceUrl: 'http://u:hunter2@{x}'}"), "1", 500, `~root\\": serviceUrl is not a URL such as http://host/path"}$`},
		"a redirect":              {root("Sequence", "{to: /moved}"), "1", 200, `{"moved":1}`},
		"a redirect to a login":   {root("Sequence", "{to: /login}"), "1", 500, "~answered 302"},
		"a redirect to a result":  {root("Sequence", "{to: /queued}"), "1", 200, "[2]"},
		"endless redirects":       {root("Sequence", "{to: /loop}"), "1", 500, "~redirects more than 2 times"},
		"text":                    {root("Sequence", "{to: /text}"), "", 200, "hello"},
		"no steps":                {root("Sequence", ""), "1", 500, "~has no steps"},
		"a step past its timeout": {timeout + root("Sequence", "{to: /hang, name: slow}, {to: /wrap/b, data: $response}"), "1", 504, `~step \\"slow\\" of node \\"root\\" did not answer within 1s`},
		"a graph past its own":    {"routerTimeouts: {serverWrite: 1}, " + root("Sequence", "{to: /hang, name: slow}, {to: /wrap/b}"), "1", 504, `~\\"slow\\".*serverWrite`},

		"the first match":     {root("Switch", pets), `{"pet":"dog"}`, 200, `{"dog":{"pet":"dog"}}`},
		"null matches":        {root("Switch", pets), `{"pet":null}`, 200, `{"any":{"pet":null}}`},
		"no match":            {root("Switch", pets), `{"":1}`, 404, noRoute},
		"no match further in": {root("Sequence", "{nodeName: in}, {to: /text}", node("in", "Switch", pets)), "{}", 404, noRoute},
		"endless nesting":     {root("Switch", pets), strings.Repeat("[", 1<<20), 404, noRoute},
		"no weight":           {root("Splitter", "{to: /text, weight: 0}, {to: /fail/409, weight: 100}, {to: /text, weight: 0}"), "1", 409, `{"failed":409}`},

		"an Ensemble":          {root("Ensemble", "{to: /wrap/a, name: x}, {to: /wrap/b}"), big, 200, `{"x":{"a":` + big + `},"1":{"b":` + big + "}}"},
		"with Soft failures":   {root("Ensemble", "{to: /fail/400}, {to: /busy}, {to: /drop}, {to: /wrap/a}"), "1", 200, `~^{"0":{"failed":400},"1":{"error.*answered 503: busy.*"2":{"error.*"3":{"a":1}}$`},
		"with nothing else":    {root("Ensemble", "{to: /fail/400}, {to: /fail/500}"), "1", 400, `{"0":{"failed":400},"1":{"failed":500}}`},
		"with Hard failures":   {root("Ensemble", "{to: /hang}, {to: /fail/402, dependency: Hard}, {to: /fail/403, dependency: Hard}"), "1", 402, `{"failed":402}`},
		"with a reply of text": {root("Ensemble", "{to: /text}"), "1", 500, "~something other than JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := post(newFixture(t).serve(tc.spec)+"/any/path", tc.input)
			assert.Equal(t, tc.status, got.status)
			if pattern, isPattern := strings.CutPrefix(tc.want, "~"); isPattern {
				assert.Regexp(t, pattern, got.body)
			} else {
				assert.Equal(t, tc.want, got.body)
			}
			assert.Equal(t, tc.want != "hello", got.header.Get("Content-Type") == "application/json")
		})
	}
}

func TestASplitterLosesNoRequest(t *testing.T) {
	url := newFixture(t).serve(root("Splitter", "{to: /wrap/a, weight: 50}, {to: /wrap/b, weight: 50}"))
	var (
		callers sync.WaitGroup
		mu      sync.Mutex
	)
	counts := map[string]int{}
	for range 10 {
		callers.Go(func() {
			for range 1000 {
				got := post(url, "1")
				mu.Lock()
				counts[http.StatusText(got.status)+got.body]++
				mu.Unlock()
			}
		})
	}
	callers.Wait()
	assert.Equal(t, 10000, counts[`OK{"a":1}`]+counts[`OK{"b":1}`], counts)
	assert.InDelta(t, 5000, counts[`OK{"a":1}`], 400, "which is eight standard deviations")
}

func TestNumbersAsPythonWritesThem(t *testing.T) {
	const input = `{"predictions":[NaN,-Infinity],"id":1}`
	for spec, want := range map[string]string{
		root("Sequence", "{to: /wrap/a, mapPredictionsToInstances: true}"): `{"a":{"instances":[NaN,-Infinity]}}`,
		root("Sequence", "{to: /wrap/a}, {to: /text, condition: a.id}"):    "hello",
		root("Switch", "{to: /text, condition: predictions.1}"):            "hello",
		root("Ensemble", "{to: /wrap/a}"):                                  `{"0":{"a":` + input + "}}",
	} {
		assert.Equal(t, want, post(newFixture(t).serve(spec), input).body, spec)
	}
}
