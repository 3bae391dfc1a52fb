//go:build e2e

package tests

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/examples/softmax"
	"github.com/berth-serving/berth/e2e/internal/image"
	"github.com/berth-serving/berth/e2e/internal/stack"
)

func TestModelFromHTTPArchive(t *testing.T) {
	t.Parallel()
	f := newFixture(t)

	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressor)
	require.NoError(t, files.AddFS(fstest.MapFS{softmax.FileName: {Data: quiz.Model, Mode: 0o644}}))
	require.NoError(t, files.Close())
	require.NoError(t, compressor.Close())
	f.upload(f.key("iris.tar.gz"), archive.Bytes())

	f.requireRightAnswers(f.serve(f.service(stack.HTTPURL(f.key("iris.tar.gz")))))
}

func TestModelsFromTwoSources(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.upload(f.key(softmax.FileName), quiz.Model)
	service := f.service("")
	service.Spec.Predictor.Model.StorageURI = nil
	service.Spec.Predictor.StorageURIs = []v1beta1.StorageURI{
		{URI: f.uploadModel(), MountPath: "/mnt/models/from-s3"},
		{URI: stack.HTTPURL(f.key(softmax.FileName)), MountPath: "/mnt/models/from-http"},
	}
	f.serve(service)

	// The server names each model after its folder.
	for _, model := range []string{"from-s3", "from-http"} {
		f.requireRightAnswers(&v1beta1.InferenceService{ObjectMeta: f.meta(model), Status: service.Status})
	}
}

func TestModelFromStorageSpec(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := f.s3Secret().Data
	secretKey := string(keys["AWS_SECRET_ACCESS_KEY"])
	entry, err := json.Marshal(map[string]string{
		"type": "s3", "bucket": stack.Bucket, "endpoint_url": "http://" + stack.S3Endpoint, "region": "us-east-1",
		"access_key_id": string(keys["AWS_ACCESS_KEY_ID"]), "secret_access_key": secretKey,
	})
	require.NoError(t, err)
	f.create(&corev1.Secret{ObjectMeta: f.meta("storage-config"), Data: map[string][]byte{"main": entry}})

	f.upload(f.key("iris/"+softmax.FileName), quiz.Model)
	service := f.service("")
	service.Spec.Predictor.ServiceAccountName = "" // The default account has no credentials.
	service.Spec.Predictor.Model.PredictorExtensionSpec = v1beta1.PredictorExtensionSpec{
		Storage: &v1beta1.ModelStorageSpec{StorageSpec: v1beta1.StorageSpec{Key: ptr.To("main"), Path: ptr.To(f.key("iris"))}},
	}
	f.requireRightAnswers(f.serve(service))

	pod := f.onlyPod(service)
	require.NotContains(t, pod.String(), secretKey)
}

// encrypt returns a compact JWE. It uses no JOSE library, so that it shares no mistake with the initializer.
func encrypt(t *testing.T, key, content []byte) []byte {
	t.Helper()
	block, err := aes.NewCipher(key)
	require.NoError(t, err)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	require.NoError(t, err)
	encode := base64.RawURLEncoding.EncodeToString
	header := encode([]byte(`{"alg":"dir","enc":"A256GCM"}`))
	sealed := gcm.Seal(nil, nil, content, []byte(header))
	const nonceSize = 12
	nonce, text, tag := sealed[:nonceSize], sealed[nonceSize:][:len(content)], sealed[nonceSize+len(content):]
	return []byte(strings.Join([]string{header, "", encode(nonce), encode(text), encode(tag)}, "."))
}

func TestEncryptedModel(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const keyName = "default/key/iris"
	key := []byte(rand.Text() + rand.Text())[:32]
	f.upload(f.key("iris/"+softmax.FileName+".jwe"), encrypt(t, key, quiz.Model))

	service := f.service(stack.S3URI(f.key("iris")))
	service.Spec.Predictor.Model.Confidential = &serving.ConfidentialSpec{Enabled: true, ResourceID: "kbs:///" + keyName}
	// As a sidecar, the key server is where the initializer looks by default.
	service.Spec.Predictor.InitContainers = []corev1.Container{{
		Name: "key-server", Image: f.load(image.KeyServer), Args: []string{keyName, hex.EncodeToString(key)},
		RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
	}}
	f.requireRightAnswers(f.serve(service))
}

// loadModelImage packs the iris model into an image, and returns its oci:// URI.
func (f *fixture) loadModelImage() string {
	t := f.t
	if !env.Cluster.Offline() {
		t.Skip("the image's shell is packed from conda-forge, which only the namespaces provider has")
	}
	prefix, err := env.Cluster.Source.Conda(t.Context(), "shell", "bash", "coreutils")
	require.NoError(t, err)
	modelcar, err := image.Modelcar(prefix, softmax.FileName, quiz.Model)
	require.NoError(t, err)
	tag, err := env.Cluster.Load(t.Context(), "iris-model", modelcar)
	require.NoError(t, err)
	return "oci://" + tag.String()
}

// TestRestrictedModelFromImage has a namespace to itself, so that the other kinds still run where it is skipped.
func TestRestrictedModelFromImage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.enforceRestricted()
	service := f.serve(f.service(f.loadModelImage()))
	f.requireRightAnswers(service)
	require.Zero(t, restarts(f.onlyPod(service)))
}

func TestModelFromPVC(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	claim := f.claim()

	f.upload(f.key(softmax.FileName), quiz.Model)
	f.runToCompletion(corev1.PodSpec{
		SecurityContext: &corev1.PodSecurityContext{RunAsUser: ptr.To[int64](0)}, // A new volume is root's.
		Containers: []corev1.Container{{
			Name:         "fill",
			Image:        f.load(image.StorageInitializer),
			Args:         []string{stack.HTTPURL(f.key(softmax.FileName)), "/volume/models/iris"},
			VolumeMounts: []corev1.VolumeMount{{Name: "volume", MountPath: "/volume"}},
		}},
		Volumes: []corev1.Volume{{Name: "volume", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}}},
	})

	service := f.serve(f.service("pvc://" + claim + "/models/iris"))
	f.requireRightAnswers(service)
	require.Empty(t, f.readyPod(service).Spec.InitContainers, "a volume is mounted, not copied")
}

// claim makes a PersistentVolumeClaim, and a volume for it if the cluster has no provisioner.
func (f *fixture) claim() string {
	f.t.Helper()
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: f.meta("models"),
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}
	if !f.hasDefaultStorageClass() {
		claim.Spec.VolumeName = f.namespace
		f.create(&corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: f.namespace},
			Spec: corev1.PersistentVolumeSpec{
				AccessModes:  modes,
				Capacity:     size,
				NodeAffinity: f.oneNode(),
				PersistentVolumeSource: corev1.PersistentVolumeSource{
					HostPath: &corev1.HostPathVolumeSource{Path: "/tmp/" + f.namespace, Type: ptr.To(corev1.HostPathDirectoryOrCreate)},
				},
			},
		})
	}
	f.create(claim)
	return claim.Name
}

func (f *fixture) hasDefaultStorageClass() bool {
	f.t.Helper()
	var classes storagev1.StorageClassList
	require.NoError(f.t, env.List(f.t.Context(), &classes))
	return slices.ContainsFunc(classes.Items, func(class storagev1.StorageClass) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
	})
}

func (f *fixture) oneNode() *corev1.VolumeNodeAffinity {
	f.t.Helper()
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{
			Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{f.workerNode().Labels[corev1.LabelHostname]},
		}},
	}}}}
}
