package judge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/testing/property"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func answering(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestExpectations(t *testing.T) {
	const answer = `{"predictions": [1, 0.25], "text": "It is Paris.", "ok": false}`
	for expectation, fault := range map[string]string{
		`{field: /predictions, equals: [1.0, 0.25]}`:       "",
		`{field: " /predictions/0 ", equals: "1"}`:         "",
		`{field: /ok, equals: false}`:                      "",
		`{field: /predictions/1, min: 0, max: "0.3"}`:      "",
		`{contains: Paris, matches: "(?i)paris\\."}`:       "",
		`{field: /predictions/0, equals: 2}`:               `/predictions/0 should equal 2, and is "1"`,
		`{field: /text, contains: Rome}`:                   `should contain "Rome"`,
		`{field: /text, matches: ^Paris}`:                  `should match "^Paris"`,
		`{field: /predictions/1, min: 0.5}`:                "should be at least 0.5",
		`{field: /text, max: 1}`:                           "should be at most 1",
		`{field: /choices/0/message/content, contains: x}`: "without /choices/0/message/content",
	} {
		if err := Check([]byte(answer), []serving.Expectation{parse[serving.Expectation](t, expectation)}); fault == "" {
			assert.NoError(t, err, expectation)
		} else {
			assert.ErrorContains(t, err, fault, expectation)
		}
	}
}

func TestASampleTellsAWrongAnswerFromNone(t *testing.T) {
	url := answering(t, func(w http.ResponseWriter, r *http.Request) {
		var status int
		if _, err := fmt.Sscanf(r.URL.Path, "/%d", &status); err == nil {
			w.WriteHeader(status)
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Method, " ", string(body))
	})
	ask := func(sample string) error {
		return Ask(t.Context(), http.DefaultTransport, url, parse[serving.Sample](t, sample))
	}
	require.NoError(t, ask(`{path: /, body: {a: 1}, expect: [{equals: 'POST {"a":1}'}]}`))
	require.NoError(t, ask(`{path: /, body: '{"a": 1}', expect: [{equals: 'POST {"a": 1}'}]}`))
	require.NoError(t, ask(`{path: "@elsewhere.invalid/", expect: [{contains: GET}]}`), "a path cannot change the host")
	require.ErrorIs(t, ask(`{path: /503}`), ErrNoAnswer)
	require.ErrorIs(t, ask(`{path: /500}`), ErrStatus)
	require.ErrorContains(t, ask(`{path: /302}`), "with the status 302")
}

func TestEverySelectorOfAQueryIsConfined(t *testing.T) {
	var expressions *rapid.Generator[string]
	expressions = rapid.OneOf(
		rapid.SampledFrom([]string{"up", `{__name__=~".+"}`, `x{namespace="other"}`, `x{namespace=~".*",pod=~"$canary"}`, `rate(x[5m] offset 1d)`, `vector(1)`}),
		rapid.Custom(func(t *rapid.T) string {
			form := rapid.SampledFrom([]string{"(%s) or (%s)", "sum by (pod) (%s) / on () (%s)", `label_replace(%s, "namespace", "a", "", "") # %s`, "topk(scalar(%s), %s)"})
			return fmt.Sprintf(form.Draw(t, "form")+"\n", expressions.Draw(t, "left"), rapid.SampledFrom([]string{"up", `y{namespace!=""}`}).Draw(t, "right"))
		}),
	)
	property.Check(t, func(t *rapid.T) {
		confined, err := Scope{Label: "namespace", Namespace: "mine", Canary: []string{`a"} or up{b="`}}.Confine(expressions.Draw(t, "query"))
		require.NoError(t, err)
		expr, err := parser.ParseExpr(confined)
		require.NoError(t, err)
		for _, matchers := range parser.ExtractSelectors(expr) {
			require.Contains(t, fmt.Sprint(matchers), labels.MustNewMatcher(labels.MatchEqual, "namespace", "mine").String())
		}
	})
}

func TestAQuerysResultsMustAllBeInRange(t *testing.T) {
	vector := func(values ...string) string {
		return `{"data": {"resultType": "vector", "result": [{"value": [1, "` + strings.Join(values, `"]}, {"value": [1, "`) + `"]}]}}`
	}
	for reply, want := range map[string]serving.CheckResult{
		vector("0.1", "NaN"): serving.CheckPassing,
		vector("0.1", "2"):   serving.CheckFailed,
		vector("NaN"):        serving.CheckWaiting,
		`{"data": {"resultType": "scalar", "result": [1, "3"]}}`: serving.CheckFailed,
		`{"data": {"resultType": "vector", "result": []}}`:       serving.CheckWaiting,
		`<html>`: serving.CheckWaiting,
	} {
		server := Prometheus{Token: "secret", Transport: http.DefaultTransport, URL: answering(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
			assert.Equal(t, `x{namespace="mine",pod=~"(-|p-1)"}`, r.FormValue("query"))
			fmt.Fprint(w, reply)
		})}
		scope := Scope{Label: "namespace", Namespace: "mine", Canary: []string{"p-1"}}
		got, message := server.Ask(t.Context(), scope, parse[serving.QueryCheck](t, `{query: 'x{pod=~"$canary"}', max: 1}`))
		assert.Equal(t, want, got, "%s: %s", reply, message)
	}
}

func TestValidationNamesTheField(t *testing.T) {
	for spec, fault := range map[string]string{
		`steps: [{percent: 10, wait: soon}]`:                                  "rollout.steps[0].wait",
		`steps: [{percent: 50}, {percent: 10}]`:                               "rollout.steps[1].percent",
		`samples: [{path: "http://other/x"}]`:                                 "rollout.samples[0].path",
		`samples: [{path: /, expect: [{field: "a.b"}]}]`:                      "expect[0].field",
		`samples: [{path: /, expect: [{matches: "("}]}]`:                      "expect[0].matches",
		`samples: [{path: /, expect: [{min: 2, max: 1}]}]`:                    "expect[0].min",
		`queries: [{query: up}]`:                                              "give min, max or both",
		`queries: [{query: "up{", max: 1}]`:                                   "queries[0].query",
		`queries: [{query: "rate(x[1y])", max: 1}]`:                           "at most 1d",
		`queries: [{query: "max_over_time(x[1h:1s])", max: 1}]`:               "subqueries",
		`queries: [{query: 'x{pod="$canary"}', max: 1}]`:                      "write =~",
		`queries: [{name: a, query: x, max: 1}, {name: a, query: x, max: 1}]`: "queries[1].name",
	} {
		assert.ErrorContains(t, Validate(new(parse[serving.RolloutSpec](t, spec)), field.NewPath("rollout")).ToAggregate(), fault, spec)
	}
}
