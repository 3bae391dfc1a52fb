package localmodel_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/controllers/localmodel/agent"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/harness"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// BenchmarkFleet counts the writes that it takes to put every cache on every node, and those that
// follow while nothing changes. Each node has the real agent's code and a folder. Jobs succeed at once.
func BenchmarkFleet(b *testing.B) {
	for _, size := range []struct{ nodes, caches int }{{50, 5}, {50, 20}, {500, 5}, {500, 20}} {
		b.Run(fmt.Sprintf("%dx%d", size.nodes, size.caches), func(b *testing.B) {
			h := startAlone(b)
			h.configure(`, "maxDownloadingNodes": 100`)
			h.Apply(nodeGroup)
			for i := range size.nodes {
				name := fmt.Sprintf("node-%03d", i)
				h.roots[h.addNode(name).Name] = b.TempDir()
			}
			byAgents := h.simulate(true)
			byManager := harness.Writes(h.During(func() { h.fill(size.caches, size.nodes) }))
			copies := float64(size.nodes * size.caches)
			b.ReportMetric(float64(len(byManager))/copies, "manager-writes/copy")
			b.ReportMetric(float64(byAgents.Swap(0))/copies, "agent-writes/copy")

			// This covers a periodic check of every disk.
			idle := harness.Writes(h.During(func() { time.Sleep(65 * time.Second) }))
			b.ReportMetric(float64(len(idle)+int(byAgents.Load())), "idle-writes")
		})
	}
}

// BenchmarkIdleAgent measures the agent's own process, after it has taken 20 caches.
func BenchmarkIdleAgent(b *testing.B) {
	h := startAlone(b)
	h.configure(`, "reconcilationFrequencyInSecs": 1`)
	h.Apply(nodeGroup)
	h.roots[h.addNode("a").Name] = b.TempDir()
	h.simulate(false)

	dir := b.TempDir()
	build := exec.Command("go", "build", "-o", dir, "./cmd/"+agent.Name)
	build.Dir = tool.Root()
	output, err := build.CombinedOutput()
	require.NoError(b, err, "%s", output)
	kubeconfig, err := agentUser.KubeConfig()
	require.NoError(b, errors.Join(err, os.WriteFile(dir+"/kubeconfig", kubeconfig, 0o600)))
	process := exec.Command(filepath.Join(dir, agent.Name), "--root", h.roots["a"], "--metrics-addr=0", "--health-probe-addr=0")
	process.Env = []string{"NODE_NAME=a", "KUBECONFIG=" + dir + "/kubeconfig"}
	require.NoError(b, process.Start())
	defer func() { _, _ = process.Process.Kill(), process.Wait() }()

	h.fill(20, 1)
	settled := harness.Await[v1alpha1.LocalModelNode](h, "a")
	time.Sleep(time.Minute)
	assert.Equal(b, settled.ResourceVersion, harness.Await[v1alpha1.LocalModelNode](h, "a").ResourceVersion, "an idle agent writes nothing")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid))
	require.NoError(b, err)
	for _, field := range regexp.MustCompile(`(VmHWM|VmRSS|RssAnon):\s*(\d+) kB`).FindAllStringSubmatch(string(status), -1) {
		kib, _ := strconv.ParseFloat(field[2], 64)
		b.ReportMetric(kib/1024, field[1]+"-MiB")
	}
}

// startAlone gives a benchmark an API server of its own, which is quicker than to empty the shared one.
func startAlone(b *testing.B) *fixture {
	c, err := startCluster()
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, c.Env.Stop()) })
	return &fixture{harness.New(b, c), map[string]string{}}
}

// fill creates caches, and waits until each has all its copies.
func (h *fixture) fill(caches, nodes int) {
	for i := range caches {
		h.Apply(clusterCache, fmt.Sprintf(`{metadata: {name: m%d}, spec: {sourceModelUri: "hf://org/m%[1]d"}}`, i))
	}
	require.EventuallyWithT(h.T, func(c *assert.CollectT) {
		var all v1alpha1.LocalModelCacheList
		require.NoError(c, h.Admin.List(h.Ctx, &all))
		for _, cache := range all.Items {
			require.Equal(c, &v1alpha1.ModelCopies{Available: int32(nodes), Total: int32(nodes)}, cache.Status.Copies)
		}
	}, 30*time.Minute, time.Second)
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) { return t(req) }

// simulate completes every Job. With agents it also runs one for each node, and counts their
// writes. They share one set of watches.
func (h *fixture) simulate(withAgents bool) (writes *atomic.Int64) {
	cfg, writes := rest.CopyConfig(asAgent), new(atomic.Int64)
	cfg.QPS = -1
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(req *http.Request) (*http.Response, error) {
			if req.Method != http.MethodGet {
				writes.Add(1)
			}
			return next.RoundTrip(req)
		})
	})
	mgr, err := manager.New(cfg, manager.Options{
		Scheme: h.Admin.Scheme(), Metrics: metrics.Options{BindAddress: "0"}, Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Controller: config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 16},
	})
	require.NoError(h.T, err)
	require.NoError(h.T, builder.ControllerManagedBy(mgr).For(&batchv1.Job{}).Complete(reconcile.AsReconciler(mgr.GetClient(), jobRunner{h})))
	if withAgents {
		agents := map[string]*agent.Agent{}
		for node, root := range h.roots {
			agents[node] = agent.New(agent.Config{Node: node, Root: root, HostPath: "/models", Client: mgr.GetClient(), Clock: clock.RealClock{}, Watch: func(string) {}})
		}
		require.NoError(h.T, agent.IndexJobs(h.Ctx, mgr.GetFieldIndexer()))
		require.NoError(h.T, builder.ControllerManagedBy(mgr).For(&v1alpha1.LocalModelNode{}).
			Watches(&batchv1.Job{}, handler.EnqueueRequestForOwner(mgr.GetScheme(), mgr.GetRESTMapper(), &v1alpha1.LocalModelNode{})).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				return agents[req.Name].Reconcile(ctx, req)
			})))
	}
	done := make(chan error)
	go func() { done <- mgr.Start(h.T.Context()) }()
	h.T.Cleanup(func() { <-done })
	return writes
}

type jobRunner struct{ *fixture }

func (r jobRunner) Reconcile(ctx context.Context, job *batchv1.Job) (reconcile.Result, error) {
	if modelcache.JobEnd(job) != nil {
		return reconcile.Result{}, nil
	}
	dir := filepath.Join(r.roots[nodeOf(job)], modelcache.StagingDir, job.Labels[modelcache.Label])
	if err := errors.Join(os.WriteFile(dir+"/weights", []byte("weights"), 0o644), downloadjob.Report{Job: job.Name, Revision: "r1"}.Write(dir)); err != nil {
		return reconcile.Result{}, err
	}
	job.Status = ended(batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
	return reconcile.Result{}, client.IgnoreNotFound(r.Admin.Status().Update(ctx, job))
}
