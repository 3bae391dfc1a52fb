package modelmount_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

const publicKey = `-----BEGIN PUBLIC KEY-----
MCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE=
-----END PUBLIC KEY-----`

func covered(role modelmount.Role) modelmount.Inputs {
	rule := berthv1alpha1.SignatureRule{Signers: []berthv1alpha1.Signer{{Name: "release", Key: publicKey}}}
	return modelmount.Inputs{Role: role, Policies: signaturepolicy.Policies{{Name: "ClusterSignaturePolicy all", SignatureRule: rule}}}
}

// injectInto takes the fields of a pod's spec in YAML. Without containers the pod has one named server.
func injectInto(t *testing.T, fields string, r modelmount.Request, in modelmount.Inputs) (*corev1.PodTemplateSpec, error) {
	pod, cfg := server(), settings.Defaults(settings.Installation{InitializerImage: "init"})
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &pod.Spec))
	r.Targets = []string{"server"}
	_, err := modelmount.Inject(pod, "ns", r, in, cfg)
	return pod, err
}

var bucket = modelmount.Request{URI: "s3://b/m"}

func TestAPolicyRefusesASourceThatCannotBeChecked(t *testing.T) {
	in := covered(modelmount.Serves)
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
- {metadata: {name: other}, spec: {container: {image: "other:1"}, supportedUriFormats: [{prefix: "other://"}]}}
- {metadata: {name: script}, spec: {container: {command: [sh]}, supportedUriFormats: [{prefix: "gs://"}]}}`), &in.Containers))
	for phrase, r := range map[string]modelmount.Request{
		"only one that it fetches":                       {},
		"a claim's files could change":                   {URI: "pvc://claim"},
		"a modelcar could change":                        {URI: "oci://r/m"},
		"name the image by its digest":                   {URI: "oci+native://r/m:1"},
		"a local path":                                   {URI: "--help"},
		"ClusterStorageContainer other runs another":     {URI: "other://m"},
		"ClusterStorageContainer script runs another":    {URI: "gs://b/m"},
		"at /mnt/models and /mnt/models/b would be mixe": {Many: []v1beta1.StorageURI{{URI: "s3://a"}, {URI: "s3://b", MountPath: "/mnt/models/b"}}},
	} {
		_, err := injectInto(t, "", r, in)
		assert.ErrorContains(t, err, phrase)
		reason, _ := failure.Describe(err)
		assert.Equal(t, signaturepolicy.ReasonUnchecked, reason, phrase)
	}
}

func TestAPolicyRefusesAPodThatCouldSwapTheModel(t *testing.T) {
	const own = "volumes: [{name: own, emptyDir: {}}], "
	for fields, phrase := range map[string]string{
		"shareProcessNamespace: true":                                                                                    "shareProcessNamespace",
		"initContainers: [{name: storage-initializer, image: mine}]":                                                     "give that container only env",
		"initContainers: [{name: storage-initializer, args: [a, b]}]":                                                    "give that container only env",
		"initContainers: [{name: storage-initializer, restartPolicy: Always}]":                                           "give that container only env",
		own + "initContainers: [{name: storage-initializer, volumeMounts: [{name: own, mountPath: /usr}]}]":              "give that container only env",
		"initContainers: [{name: model-signature}]":                                                                      "rename the pod's container",
		"initContainers: [{name: late, volumeMounts: [{name: kserve-provision-location, mountPath: /m}]}]":               "container late could write",
		"volumes: [{name: kserve-provision-location, configMap: {name: c}}]":                                             "would take the place of the model's",
		own + "containers: [{name: server, volumeMounts: [{name: own, mountPath: /mnt/models}]}]":                        "where the checked files go",
		own + "containers: [{name: server, volumeMounts: [{name: own, mountPath: mnt//models/config.json}]}]":            "where the checked files go",
		"volumes: [{name: data, persistentVolumeClaim: {claimName: c}}]":                                                 "the volume data could hold other weights",
		own + "containers: [{name: server, volumeMounts: &m [{name: own, mountPath: /m}]}, {name: b, volumeMounts: *m}]": "container b could put other weights",
	} {
		_, err := injectInto(t, fields, bucket, covered(modelmount.Serves))
		assert.ErrorContains(t, err, phrase, fields)
	}
	_, err := injectInto(t, "containers: [{name: server}, {name: agent}]", modelmount.Request{}, covered(modelmount.ServesMany))
	assert.ErrorContains(t, err, "only Berth's own agent")

	lenient := covered(modelmount.Serves)
	lenient.Policies[0].AllowOtherVolumes = true
	_, err = injectInto(t, "volumes: [{name: data, persistentVolumeClaim: {claimName: c}}]", bucket, lenient)
	assert.NoError(t, err)
	pod, err := injectInto(t, "shareProcessNamespace: true", modelmount.Request{}, covered(modelmount.Helps))
	require.NoError(t, err, "a transformer without files has nothing to check")
	assert.Empty(t, signaturepolicy.RulesOf(pod))
}

func TestTooManyRulesAreRefused(t *testing.T) {
	in := covered(modelmount.Serves)
	in.Policies = slices.Repeat(in.Policies, 33)
	_, err := injectInto(t, "", bucket, in)
	assert.ErrorContains(t, err, "33 signature policies cover this service, and 32 may")
	in.Policies = in.Policies[:2]
	in.Policies[0].TrustedRoot = strings.Repeat("x", 96<<10)
	_, err = injectInto(t, "", bucket, in)
	assert.ErrorContains(t, err, "and may have 96")
}

func TestTheOwnerCannotOverrideTheRules(t *testing.T) {
	in := covered(modelmount.Serves)
	in.Credentials.AccountAnnotations = map[string]string{
		"eks.amazonaws.com/role-arn": "r", "serving.kserve.io/s3-cabundle-configmap": "own", "serving.kserve.io/s3-cabundle": "/usr/local/bin/ca.crt",
	}
	pod, err := injectInto(t, "initContainers: [{name: storage-initializer, env: [{name: STORAGE_SIGNATURE_RULES, value: ' '}, {name: A}]}]", bucket, in)
	require.NoError(t, err)
	c := pod.Spec.InitContainers[0]
	assert.Equal(t, []string{"s3://b/m", "/mnt/models", "--require-signature"}, c.Args)
	rules := slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name != origin.RulesVariable })
	require.Len(t, rules, 1)
	assert.Contains(t, rules[0].Value, `"policy":"ClusterSignaturePolicy all"`)
	assert.Nil(t, podspec.Mount(&c, "/usr/local/bin"))
}

func TestAMountedSourceGetsAContainerThatChecksIt(t *testing.T) {
	pod, err := injectInto(t, "", modelmount.Request{URI: "oci+native://r/m@sha256:1"}, covered(modelmount.Serves))
	require.NoError(t, err)
	require.Len(t, pod.Spec.InitContainers, 1)
	c := pod.Spec.InitContainers[0]
	assert.Equal(t, []string{"--mounted", "oci+native://r/m@sha256:1", "/mnt/check/0", "--require-signature"}, c.Args)
	assert.Equal(t, []corev1.VolumeMount{{Name: "mnt-models", MountPath: "/mnt/check/0", SubPath: "models", ReadOnly: true}}, c.VolumeMounts)
	assert.NoError(t, modelmount.CheckLateVolumes(pod, covered(modelmount.Serves)))
}

func TestAnImageMayBeAtAnyPathWhereOnlyItsCheckedFolderShows(t *testing.T) {
	in := covered(modelmount.Serves)
	pod, err := injectInto(t, "", modelmount.Request{Many: []v1beta1.StorageURI{{URI: "oci+native://r/m@sha256:1", MountPath: "/mnt/draft"}}}, in)
	require.NoError(t, err)
	require.NoError(t, modelmount.CheckLateVolumes(pod, in))
	podspec.AddMount(&pod.Spec.Containers[0], corev1.VolumeMount{Name: "mnt-draft", MountPath: "/whole", ReadOnly: true})
	assert.ErrorContains(t, modelmount.CheckLateVolumes(pod, in), "could hold other weights")
}

func TestTheOwnerCannotReplaceADownloadThatHasAnotherName(t *testing.T) {
	in := covered(modelmount.Serves)
	require.NoError(t, yaml.UnmarshalStrict([]byte(`[{metadata: {name: c}, spec: {container: {name: fetch}, supportedUriFormats: [{prefix: "s3://"}]}}]`), &in.Containers))
	_, err := injectInto(t, "initContainers: [{name: fetch, command: [sh]}]", bucket, in)
	assert.ErrorContains(t, err, "give that container only env")
}
