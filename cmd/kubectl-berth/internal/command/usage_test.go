package command_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
)

const countHeaders = "requests,inputTokens,outputTokens,cachedTokens,estimatedRequests\n"

func (h *fixture) report(namespace, day string, rows ...berthv1alpha1.UsageRow) {
	require.NoError(h.T, h.Admin.Create(h.Ctx, &berthv1alpha1.UsageReport{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: day}, Rows: rows}))
}

func used(key, model string, n int64) berthv1alpha1.UsageRow {
	return berthv1alpha1.UsageRow{Key: key, Model: model, Usage: berthv1alpha1.Usage{
		Requests: n, InputTokens: 10 * n, OutputTokens: 20 * n, CachedTokens: 3 * n, EstimatedRequests: n,
	}}
}

func TestUsageAddsUpReports(t *testing.T) {
	h := start(t)
	contains(t, h.berth(0, "usage"), "There is no usage from")
	other := h.NewNamespace(h.Namespace + "-z")
	h.report(h.Namespace, "2020-01-31", used("a", "m", 100))
	h.report(h.Namespace, "2020-02-01", used("a", "m", 1), used("b", "m", 2))
	h.report(h.Namespace, "2020-02-29", used("a", "n", 4))
	h.report(h.Namespace, "2020-02-1x", used("a", "m", 1000))
	h.report(h.Namespace, time.Now().UTC().Format(time.DateOnly), used("now", "m", 1))
	h.report(other, "2020-02-10", used("a", "m", 8))

	for flags, want := range map[string]string{
		"":                            "namespace,key,model," + countHeaders + h.Namespace + ",now,m,1,10,20,3,1\n",
		"--month 2020-02 --by key":    "key," + countHeaders + "a,5,50,100,15,5\nb,2,20,40,6,2\n",
		"--until 2020-02 --by model":  "model," + countHeaders + "m,3,30,60,9,3\nn,4,40,80,12,4\n",
		"--month 2019-01 --by key":    "key," + countHeaders,
		"--month 2020-02 --by key -A": fmt.Sprintf("namespace,key,%s%s,a,5,50,100,15,5\n%[2]s,b,2,20,40,6,2\n%s,a,8,80,160,24,8\n", countHeaders, h.Namespace, other),

		"--since 2020-01-31 --until 2020-02-01 --by model": "model," + countHeaders + "m,103,1030,2060,309,103\n",
	} {
		assert.Equal(t, want, h.berth(0, "usage -o csv "+flags), flags)
	}
	assert.Regexp(t, `(?s)^KEY +MODEL +REQUESTS.*\nTOTAL +7 +70 +140 +21 +7\n$`, h.berth(0, "usage --month 2020-02 --by key,model"))
	const counts = `"requests": 100, "inputTokens": 1000, "outputTokens": 2000, "cachedTokens": 300, "estimatedRequests": 100`
	assert.JSONEq(t, `{"since": "2020-01-01", "until": "2020-01-31", "rows": [{"key": "a", `+counts+`}], "total": {`+counts+`}}`,
		h.berth(0, "-o json usage --month 2020-01 --by key"))

	for flags, want := range map[string]string{
		"--by team": "use key, namespace or model", "--since 31.1.2020": "neither a date", "-o wide": "use table, csv",
		"--since 2020-02 --until 2020-01": "after its end", "--month 2020-01 --since 2020-01": "month",
	} {
		contains(t, h.berth(2, "usage "+flags), want)
	}
}

func TestUsageKeepsNamesAsText(t *testing.T) {
	h := start(t)
	names := map[string]string{
		"=1+1": "'=1+1", "  +1": "'  +1", "-1": "'-1", "@a": "'@a", "a;=1": "a;'=1", "a\n=1": "a\n'=1", "007": "'007",
		`a,"b"`: `a,"b"`, "qwen-7b": "qwen-7b", "a\x1b[2J\u009b": "a\x1b[2J\u009b",
	}
	var rows []berthv1alpha1.UsageRow
	var want, got []string
	for name, cell := range names {
		rows, want = append(rows, used("k", name, 1)), append(want, cell)
	}
	h.report(h.Namespace, "2021-01-01", rows...)
	records, err := csv.NewReader(strings.NewReader(h.berth(0, "usage --month 2021-01 --by model -o csv"))).ReadAll()
	require.NoError(t, err)
	for _, record := range records[1:] {
		got = append(got, record[0])
	}
	assert.ElementsMatch(t, want, got)

	table := h.berth(0, "usage --month 2021-01")
	assert.NotRegexp(t, `[^\n\P{Cc}]`, table)
	assert.Equal(t, len(names)+2, strings.Count(table, "\n"))
}
