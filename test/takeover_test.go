package berth_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-serving/berth/internal/testing/manual"
)

// TestTheTakeoverGuideLeadsThereAndBack runs the page's own commands. No manager runs, so every webhook refuses.
func TestTheTakeoverGuideLeadsThereAndBack(t *testing.T) {
	t.Parallel()
	steps := manual.Page("takeover.md").Commands(t, manual.OwnTest)
	require.Len(t, steps, 7)
	earlyWayBack, lateWayBack := steps[5], steps[6]
	const (
		installKServe = "for part in crd runtime-configs resources; do helm upgrade --install kserve-$part test/testdata/kserve -n kserve --create-namespace; done"
		updateCRDs    = "kubectl apply --server-side --force-conflicts --field-manager=helm -f charts/runtimes/crds -f charts/llmisvc-manager/crds/llminferenceserviceconfigs*"
		identities    = "kubectl get crds -o custom-columns=:.metadata.uid"
		state         = `kubectl -n kserve get crds,configmaps,clusterstoragecontainers,deployments,services,clusterservingruntimes,llminferenceserviceconfigs,\
mutatingwebhookconfigurations,validatingwebhookconfigurations -l kserve \
-o custom-columns=:.metadata.name,:.metadata.labels,:.metadata.annotations,:.spec,:.data,:.webhooks`
	)
	run := shell(t)
	run(installKServe)
	before, uids := run(state), run(identities)

	run(steps[0] + steps[1] + updateCRDs) // as the managers would
	// KServe would admit the restored objects, but its stand-in answers no webhook.
	run("kubectl delete -f kserve-webhooks.yaml\n" + earlyWayBack + "kubectl apply --server-side --field-manager=helm -f kserve-webhooks.yaml")
	assert.Equal(t, strings.Fields(before), strings.Fields(run(state)))

	run(steps[0] + steps[1] + updateCRDs)
	run(steps[2] + steps[3] + steps[4])
	assert.Equal(t, "berth\n", run("helm list -n kserve -q"))
	assert.Empty(t, run("kubectl -n kserve get clusterservingruntimes,llminferenceserviceconfigs -l app.kubernetes.io/managed-by!=Helm -o name"))
	assert.Contains(t, run("kubectl get validatingwebhookconfigurations"), "modelmesh-")
	assert.NotContains(t, run("kubectl -n kserve get clusterservingruntimes,llminferenceserviceconfigs -o yaml"), "OF_KSERVE")
	run(`kubectl delete clusterstoragecontainer default; kubectl -n kserve patch configmap inferenceservice-config -p '{"data": {"agent": "{}"}}'`)

	run(lateWayBack)
	assert.Equal(t, strings.Fields(before), strings.Fields(run(state)))
	assert.Empty(t, run("kubectl -n kserve get clusterservingruntimes,llminferenceserviceconfigs -l '!kserve' -o name"))
	assert.Equal(t, uids, run(identities))
	assert.Empty(t, run("kubectl get all,clusterroles,validatingadmissionpolicies,mutatingwebhookconfigurations,validatingwebhookconfigurations -A -l app.kubernetes.io/part-of=berth -o name"))
	run("kubectl delete validatingwebhookconfigurations --all; " + installKServe) // Helm knows KServe again, and meets no conflict.
}
