package isvc_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/testing/harness"
)

const (
	s3Secret = `{apiVersion: v1, kind: Secret, metadata: {name: s3, annotations: {serving.kserve.io/s3-endpoint: one.example}},
		stringData: {AWS_ACCESS_KEY_ID: the-key-id, AWS_SECRET_ACCESS_KEY: the-password}}`
	accountWithSecret = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: models}, secrets: [{name: s3}]}"
)

func endpoint(want string) func(*assert.CollectT, *appsv1.Deployment) {
	return func(c *assert.CollectT, d *appsv1.Deployment) {
		assert.Equal(c, &corev1.EnvVar{Name: "S3_ENDPOINT", Value: want}, podspec.EnvVar(&d.Spec.Template.Spec.InitContainers[0], "S3_ENDPOINT"))
	}
}

func TestASecretsLifeShowsInStatus(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("serviceAccountName: models"))
	harness.Await[appsv1.Deployment](h, "m-predictor") // the account may come later
	h.Apply(accountWithSecret)
	h.awaitReady("False", "SecretNotFound", "Secret s3")

	secret := h.Apply(s3Secret)
	running := h.RollOut(harness.Await(h, "m-predictor", endpoint("one.example")))
	svc := h.awaitReady("True", "")
	visible, err := json.Marshal([]any{running, svc})
	require.NoError(t, err)
	assert.NotRegexp(t, "the-key-id|the-password", string(visible))

	h.Patch(secret, "stringData: {AWS_SECRET_ACCESS_KEY: rotated}")
	h.awaitCondition(v1beta1.CredentialsReady, "True", "SecretsFound", "Secret s3 at resourceVersion "+secret.GetResourceVersion())
	require.NoError(t, h.Admin.Delete(h.Ctx, secret))
	h.awaitReady("False", "SecretNotFound")
	assert.Equal(t, running.Generation, harness.Await[appsv1.Deployment](h, "m-predictor").Generation, "neither restarts the model")

	h.Apply(s3Secret, annotate("serving.kserve.io/s3-endpoint", "two.example"))
	harness.Await(h, "m-predictor", endpoint("two.example"))
}

func TestAStorageContainerRollsItsUsers(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("model: {storageUri: 'vault://m?token=hush'}"))
	svc := h.awaitReady("False", "InvalidStorageURI", "vault://", "ClusterStorageContainer")
	assert.NotContains(t, svc.Status.Condition(v1beta1.PredictorReady).Message, "hush")

	h.Apply(`{apiVersion: serving.kserve.io/v1alpha1, kind: ClusterStorageContainer, metadata: {name: vault},
		spec: {container: {name: fetch, image: "vault:1"}, supportedUriFormats: [{prefix: "vault://"}]}}`)
	d := harness.Await(h, "m-predictor", initializerImage("vault:1"))
	h.RunPod(d.Spec.Template, "initContainerStatuses: [{name: fetch, state: {terminated: {exitCode: 2, message: sealed}}}]")
	h.awaitReady("False", "ModelDownloadFailed", "sealed")
}

func TestTheCABundleFollowsItsOriginal(t *testing.T) {
	h := start(t)
	h.Configure("storageInitializer", `{"caBundleConfigMapName": "ca"}`)
	original := "{apiVersion: v1, kind: ConfigMap, metadata: {name: ca, namespace: " + h.Namespace + "}}"
	h.Namespace = h.NewNamespace(h.Namespace + "-tenant")
	h.Apply(base)
	h.awaitReady("False", "CABundleNotFound", "cabundle.crt")

	for _, bundle := range []string{"first", "second"} {
		h.Apply(original, "data: {cabundle.crt: "+bundle+"}")
		harness.Await(h, "global-ca-bundle", func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.Equal(c, bundle, cm.Data["cabundle.crt"]) })
	}
	volumes := harness.Await[appsv1.Deployment](h, "m-predictor").Spec.Template.Spec.Volumes
	assert.Equal(t, "global-ca-bundle", volumes[len(volumes)-1].ConfigMap.Name)
}

func TestAnEditRollsOutWhileASecretIsMissing(t *testing.T) {
	h := start(t)
	h.Apply(accountWithSecret)
	h.Apply(base, predictor("serviceAccountName: models"))
	h.awaitReady("False", "SecretNotFound")
	h.Apply(base, predictor("serviceAccountName: models, model: {runtimeVersion: '2'}"))
	harness.Await(h, "m-predictor", image("sklearn:2"))
}

func TestANewBucketInTheStorageSecretRollsOut(t *testing.T) {
	h := start(t)
	h.Apply(base, predictor("model: {storageUri: null, storage: {path: m}}"))
	for _, bucket := range []string{"old", "new"} {
		h.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: storage-config}, stringData: {default: '{"type": "s3", "bucket": "` + bucket + `"}'}}`)
		harness.Await(h, "m-predictor", func(c *assert.CollectT, d *appsv1.Deployment) {
			assert.Equal(c, "s3://"+bucket+"/m", d.Spec.Template.Spec.InitContainers[0].Args[0])
		})
	}
}
