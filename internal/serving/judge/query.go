package judge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/berth-serving/berth/apis/serving"
)

const (
	queryTimeout = 10 * time.Second
	// maxRange and the refusal of subqueries bound what one tenant's query costs a Prometheus that all share.
	maxRange = 24 * time.Hour
)

// A Scope is what a query may see, and what its placeholders stand for.
type Scope struct {
	// Label is the one that has a series' namespace.
	Label, Namespace string
	// Canary and Stable name each revision's pods.
	Canary, Stable []string
}

// Confine returns a query in which every selector matches only the scope's namespace.
func (s Scope) Confine(query string) (string, error) {
	expr, err := parser.ParseExpr(query)
	if err != nil {
		return "", err
	}
	pods := strings.NewReplacer("$canary", anyOf(s.Canary), "$stable", anyOf(s.Stable))
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		switch node := node.(type) {
		case *parser.SubqueryExpr:
			err = errors.New("subqueries are not allowed; use a recording rule")
		case *parser.MatrixSelector:
			if node.Range > maxRange {
				err = fmt.Errorf("a range may be at most %s", model.Duration(maxRange))
			}
		case *parser.VectorSelector:
			for i, m := range node.LabelMatchers {
				node.LabelMatchers[i] = &labels.Matcher{Type: m.Type, Name: m.Name, Value: pods.Replace(m.Value)}
			}
			node.LabelMatchers = append(node.LabelMatchers, &labels.Matcher{Type: labels.MatchEqual, Name: s.Label, Value: s.Namespace})
		}
		return nil
	})
	return expr.String(), err
}

// anyOf returns a regular expression. With no names, it matches no pod's.
func anyOf(names []string) string {
	quoted := []string{"-"}
	for _, name := range names {
		quoted = append(quoted, regexp.QuoteMeta(name))
	}
	return "(" + strings.Join(quoted, "|") + ")"
}

// Prometheus is the server that the administrator has named.
type Prometheus struct {
	URL string
	// Token, if set, is sent as a bearer token.
	Token     string
	Transport http.RoundTripper
}

// Ask returns CheckWaiting for a query without a result. Otherwise every value of the result must be in range.
func (p Prometheus) Ask(ctx context.Context, scope Scope, check serving.QueryCheck) (_ serving.CheckResult, message string) {
	query, err := scope.Confine(check.Query)
	var values []float64
	if err == nil {
		values, err = p.values(ctx, query)
	}
	if err != nil {
		return serving.CheckWaiting, shorten(err.Error())
	}
	result, message := serving.CheckWaiting, "the query has no result yet"
	for _, value := range values {
		if math.IsNaN(value) {
			continue
		}
		if result, message = serving.CheckPassing, fmt.Sprintf("it is %.4g, and must be %s", value, describeRange(check.Range)); !inRange(check.Range, value) {
			return serving.CheckFailed, message
		}
	}
	return result, message
}

// values reads the reply itself, since Prometheus' client takes one of any size into memory.
// Its errors leave out the server's address, which is the administrator's business.
func (p Prometheus) values(ctx context.Context, query string) ([]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	form := url.Values{"query": {query}, "timeout": {queryTimeout.String()}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(p.URL, "/")+"/api/v1/query", strings.NewReader(form.Encode()))
	if err != nil {
		return nil, errors.New("the setting rollout.prometheus.url is not a URL")
	}
	if req.Header.Set("Content-Type", "application/x-www-form-urlencoded"); p.Token != "" {
		req.Header.Set("Authorization", "Bearer "+p.Token)
	}
	resp, err := p.Transport.RoundTrip(req)
	if err != nil {
		return nil, errors.New("the server in the setting rollout.prometheus.url does not answer")
	}
	defer resp.Body.Close()
	var reply struct {
		Error string
		Data  struct {
			ResultType model.ValueType
			Result     json.RawMessage
		}
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(&reply); err != nil || resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d: %s", resp.StatusCode, cmp.Or(reply.Error, "the result is too large, or is not from Prometheus"))
	}
	return valuesOf(reply.Data.ResultType, reply.Data.Result)
}

func valuesOf(kind model.ValueType, result []byte) (values []float64, err error) {
	switch kind {
	case model.ValScalar:
		var scalar model.Scalar
		err = json.Unmarshal(result, &scalar)
		return []float64{float64(scalar.Value)}, err
	case model.ValVector:
		var vector model.Vector
		err = json.Unmarshal(result, &vector)
		for _, s := range vector {
			values = append(values, float64(s.Value))
		}
		return values, err
	}
	return nil, fmt.Errorf("the result is a %s, and must be a number or an instant vector", kind)
}
