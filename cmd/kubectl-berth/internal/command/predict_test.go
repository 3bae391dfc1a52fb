package command_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/testing/harness"
)

// No kubelet runs, so the port-forward fails, and its error says which pod was chosen.
func TestPredictAsksACanaryOnlyByName(t *testing.T) {
	h := start(t)
	d := h.serve()
	h.Apply(service, `spec: {predictor: {canaryTrafficPercent: 10, model: {storageUri: "s3://b/next"}}}`)
	canary := h.RunPod(harness.Await[appsv1.Deployment](h, "m-predictor-alt").Spec.Template, harness.ReadyPod)
	h.await(v1beta1.CanaryReady, "Unknown", v1beta1.ReasonCanaryStarting)
	contains(t, h.berth(2, "predict m -d []"), "m has no ready pod")

	stable := h.RunPod(d.Spec.Template, harness.ReadyPod) // as after a node's drain, it is the younger
	contains(t, h.berth(2, "predict m -d []"), "forwarding to pod "+stable.Name)
	contains(t, h.berth(2, "predict m -d [] --pod "+canary.Name), "forwarding to pod "+canary.Name)
}

func TestPredictReadsAFileAsCurlDoes(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rows.json")
	require.NoError(t, os.WriteFile(file, []byte("[\n[1,]]"), 0o600))
	_, errs := run(t, 2, "", "predict", "m", "-d", "@"+file)
	contains(t, errs, "the request is not JSON: line 2")
}
