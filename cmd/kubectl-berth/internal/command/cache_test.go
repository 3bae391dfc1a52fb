package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// cacheOnThreeNodes is in the middle of a refresh on the node a, and has no space on b. The node c is down.
func (h *fixture) cacheOnThreeNodes() (cache client.Object, progress func(bytes int)) {
	cache = h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNamespaceCache, metadata: {name: c},
		spec: {sourceModelUri: "s3://b/m", modelSize: 1Gi, nodeGroups: [gpu], pinned: true}}`)
	h.Report(cache, `{observedGeneration: 1, nodeStatus: {a: NodeDownloaded, b: NodeDownloadPending, c: NodeNotReady},
		versions: [{name: 0123abcd, state: Fetching, revision: r2}, {state: Current, revision: r1}],
		conditions: [{type: Ready, status: "True"}, {type: Refreshed, status: Unknown, reason: Downloading, message: on its way}]}`)
	entry := fmt.Sprintf(`modelName: c, namespace: %s, sourceModelUri: "s3://b/m"`, h.Namespace)
	node := h.Apply(fmt.Sprintf(`{apiVersion: serving.kserve.io/v1alpha1, kind: LocalModelNode, metadata: {name: a},
		spec: {localModels: [{%s, inUse: true}, {%[1]s, version: 0123abcd}]}}`, entry))
	progress = func(bytes int) {
		h.Report(node, fmt.Sprintf(`copies: {%s: {state: ModelDownloaded, bytes: 2048}, %s: {state: ModelDownloading, bytes: %d, totalBytes: 4096}}`,
			modelcache.CopyOf(h.Namespace, "s3://b/m"), modelcache.CopyOfVersion(h.Namespace, "s3://b/m", "0123abcd"), bytes))
	}
	progress(1024)
	return cache, progress
}

func TestCacheShowsEachNodesCopies(t *testing.T) {
	h := start(t)
	contains(t, h.berth(0, "cache"), "No caches found in namespace")
	contains(t, h.berth(2, "cache absent"), `named "absent"`)
	cache, progress := h.cacheOnThreeNodes()
	assert.Equal(t, terminal.OneLine(strings.ReplaceAll(`
		NODE CACHE VERSION         REVISION STATE        SIZE                     USED
		a    NS/c  Fetching        r2       Downloading  1.0 KiB of 4.0 KiB (25%) -
		a    NS/c  Current, pinned r1       Ready        2.0 KiB                  now
		b    NS/c  Current, pinned r1       Absent       -                        -
		c    NS/c  Current, pinned r1       NodeNotReady -                        -
		NS/c: Downloading: on its way`, "NS", h.Namespace)), terminal.OneLine(h.berth(0, "cache")))
	contains(t, h.berth(0, "cache c -o json"), `"totalBytes": 4096`, `"settled": false`)
	contains(t, h.berth(1, "cache --watch --timeout 300ms"), "timed out")

	out, code := h.background(t.Context(), "cache c --watch")
	testenv.Eventually(t, func(c *assert.CollectT) { contains(c, out.String(), "(25%)") })
	progress(3072)
	h.Report(cache, `conditions: [{type: Ready, status: "True"}]`)
	assert.Zero(t, <-code)
	contains(t, out.String(), "(75%)")
}

func TestATenantSeesItsCachesNodes(t *testing.T) {
	h := start(t)
	h.cacheOnThreeNodes()
	h.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r},
		rules: [{apiGroups: [serving.kserve.io], resources: [localmodelnamespacecaches], verbs: [list]}]}`)
	h.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: r}, roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: owner}]}`)
	testenv.Eventually(t, func(c *assert.CollectT) { // The API server learns of the role a moment later.
		out, code := h.background(t.Context(), "cache --as owner")
		assert.Zero(c, <-code)
		contains(c, terminal.OneLine(out.String()), "a "+h.Namespace+"/c Current, pinned r1 Ready - -", "you may not list LocalModelNodes")
	})
}
