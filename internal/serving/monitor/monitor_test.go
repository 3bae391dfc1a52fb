package monitor

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/contract/report"
	"github.com/berth-serving/berth/internal/serving/judge"
	"github.com/berth-serving/berth/internal/testing/testenv"
	"github.com/berth-serving/berth/internal/testing/tool"
)

func serve(t *testing.T, status int, body string) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server
}

// startPrometheus returns the URL of one that scrapes a page of metrics.
func startPrometheus(t *testing.T, page string) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	server := exec.CommandContext(t.Context(), filepath.Join(tool.Conda(t, "prometheus", "prometheus=2.34.0"), "bin", "prometheus"), "--web.listen-address="+free.Addr().String())
	server.Dir = t.TempDir()
	config := fmt.Appendf(nil, "scrape_configs: [{job_name: page, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", serve(t, http.StatusOK, page).Listener.Addr())
	require.NoError(t, os.WriteFile(filepath.Join(server.Dir, "prometheus.yml"), config, 0o600))
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's end has killed it.
	return "http://" + free.Addr().String()
}

func TestAQuerySeesOneNamespaceAndFailsTheThirdTime(t *testing.T) {
	watch := QueriesWatch{
		Server: Prometheus{URL: startPrometheus(t, "load{namespace=\"mine\",pod=\"new\"} 7\nload{namespace=\"mine\",pod=\"old\"} 1\nload{namespace=\"other\",pod=\"old\"} 100\n")},
		Scope:  judge.Scope{Label: "namespace", Namespace: "mine", Canary: []string{"new"}, Stable: []string{"old"}},
	}
	for _, query := range []string{`sum(load{pod=~"$stable"})`, `load{pod=~"$canary"}`, `load{namespace="other"}`} {
		watch.Queries = append(watch.Queries, serving.QueryCheck{Query: query, Range: serving.Range{Max: "5"}})
	}
	results := func(task *queriesTask) (all []serving.CheckResult) {
		found, _, _ := task.Poll(t.Context(), watch)
		for _, check := range found.Results {
			all = append(all, check.Result)
		}
		return all
	}
	undecided := []serving.CheckResult{serving.CheckPassing, serving.CheckWaiting, serving.CheckWaiting}
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, undecided, results(&queriesTask{})) })

	task := &queriesTask{}
	for range failuresInARow - 1 {
		assert.Equal(t, undecided, results(task))
	}
	assert.Equal(t, []serving.CheckResult{serving.CheckPassing, serving.CheckFailed, serving.CheckWaiting}, results(task))
}

func TestASampleThatFailsOnBothRevisionsBlamesNeither(t *testing.T) {
	good, broken := serve(t, http.StatusOK, "").URL, serve(t, http.StatusInternalServerError, "").URL
	for pods, want := range map[[2]string]serving.CheckResult{{good, broken}: serving.CheckPassing, {broken, good}: serving.CheckFailed, {broken, broken}: serving.CheckWaiting} {
		found, _, _ := (&samplesTask{}).Poll(t.Context(), SamplesWatch{Samples: []serving.Sample{{Path: "/"}}, Canary: pods[0], Stable: pods[1]})
		assert.Equal(t, want, found.Result, found.Message)
	}
}

func TestEachAnswerCountsOnceWhileProxiesComeAndGo(t *testing.T) {
	task := &trafficTask{seen: map[string]report.Report{}}
	from := func(id, trial string, requests int64) report.Report {
		return report.Report{ID: id, Trial: trial, Canary: report.Counts{Requests: requests}}
	}
	news := func(reports ...report.Report) int64 {
		canary, _ := task.news(reports, "now")
		return canary.Requests
	}
	assert.EqualValues(t, 15, news(from("a", "now", 10), from("b", "now", 5), from("c", "earlier", 99)))
	assert.EqualValues(t, 2, news(from("a", "now", 12)))
	assert.EqualValues(t, 4, news(from("restarted", "now", 3), from("b", "now", 6)))
}
