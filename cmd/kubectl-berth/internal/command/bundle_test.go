package command_test

import (
	"archive/zip"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/testing/harness"
)

func TestABundleHasNoSecretAndNoPrompt(t *testing.T) {
	h := start(t)
	h.install("isvc-manager", "v0.3.0", 1)
	h.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {token: PRIVATE}}`)
	h.Apply(service, `{metadata: {annotations: {note: PRIVATE}}, spec: {predictor: {model: {args: [--key=PRIVATE], env: [{name: TOKEN, value: PRIVATE}]}}}}`)
	h.RunPod(harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template, `{containerStatuses: [{name: kserve-container, image: i, imageID: i,
		ready: false, restartCount: 2, state: {terminated: {exitCode: 1, reason: Error, message: "failed on the prompt PRIVATE"}}}]}`)
	require.Contains(t, h.await(serving.Ready, "False", "ContainerCrashed").Status.Condition(serving.Ready).Message, "PRIVATE")

	file := filepath.Join(t.TempDir(), "report.zip")
	contains(t, h.berth(0, "bundle "+file+" --berth-namespace "+h.Namespace), "Wrote "+file)
	archive, err := zip.OpenReader(file)
	require.NoError(t, err)
	defer archive.Close()
	files := map[string]string{}
	for _, f := range archive.File {
		content, err := fs.ReadFile(archive, f.Name)
		require.NoError(t, err)
		assert.NotContains(t, string(content), "PRIVATE", f.Name)
		files[f.Name] = string(content)
	}
	contains(t, files["summary.yaml"], "isvc-manager v0.3.0, 1 of 1 ready", "kubernetes: v1.")
	contains(t, files["resources/inferenceservice.serving.kserve.io.yaml"], "storageUri: s3://b/m", "reason: ContainerCrashed", "name: TOKEN")
	contains(t, files["models/pod.yaml"], "exitCode: 1", "image: sklearn:1")
	contains(t, files["berth/deployment.apps.yaml"], "berth-isvc-manager")

	contains(t, h.berth(0, "bundle "+file+".other"), "lacks isvc-manager in "+h.Namespace)
	contains(t, h.berth(2, "bundle "+file), "exists; remove it")
}
