package credentials

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/usertext"
	"github.com/berth-serving/berth/internal/operator/failure"
)

// An entry holds the fields of a storage Secret's entry that shape the pod. The rest, the
// credentials among them, are read by the initializer alone.
type entry struct {
	Type        string `json:"type"`
	Bucket      string `json:"bucket"`
	CAConfigMap string `json:"cabundle_configmap"`
	CAFile      string `json:"ca_bundle"`
}

// FromStorageSpec refers to an entry of the storage Secret, and returns the URI of spec's path.
// The results are the best that can be had even with an error.
func FromStorageSpec(spec v1beta1.StorageSpec, found Found) (access Access, uri string, err error) {
	e, err := access.addEntry(spec, found)
	access.locations = []string{e.Type, e.Bucket, e.CAConfigMap, e.CAFile}
	if len(spec.Parameters) > 0 {
		overrides, _ := json.Marshal(spec.Parameters) // a map of strings always marshals
		access.setIfGiven(literal("STORAGE_OVERRIDE_CONFIG", string(overrides)))
	}
	access.CAConfigMap = strings.TrimSpace(cmp.Or(spec.Parameters["cabundle_configmap"], e.CAConfigMap))
	access.CAFile = strings.TrimSpace(cmp.Or(spec.Parameters["ca_bundle"], e.CAFile))
	access.setIfGiven(literal("AWS_CA_BUNDLE_CONFIGMAP", access.CAConfigMap))

	path := strings.TrimLeft(strings.TrimSpace(ptr.Deref(spec.Path, "")), "/")
	bucket := strings.Trim(cmp.Or(spec.Parameters["bucket"], e.Bucket), "/ \t\r\n")
	kind := strings.TrimSpace(cmp.Or(spec.Parameters["type"], e.Type))
	if kind == "hdfs" || kind == "webhdfs" {
		return access, kind + "://" + path, err
	}
	switch {
	case err != nil:
	case kind != "s3":
		err = failure.Stall(ReasonSecretInvalid, "the storage type must be s3, hdfs or webhdfs; set type in the storage Secret's entry, or in storage.parameters")
	case bucket == "" && spec.Path != nil:
		err = failure.Stall(ReasonSecretInvalid, "the storage has no bucket; set bucket in the storage Secret's entry, or in storage.parameters")
	}
	return access, "s3://" + bucket + "/" + path, err
}

func (a *Access) addEntry(spec v1beta1.StorageSpec, found Found) (e entry, err error) {
	named := strings.TrimSpace(ptr.Deref(spec.Key, ""))
	key := cmp.Or(named, strings.TrimSuffix("default_"+spec.Parameters["type"], "_"))
	// The parameters may be all that is needed, so a default entry may be absent.
	required := named != "" || spec.Parameters["type"] == ""
	if len(found.Secrets) == 0 {
		if !required {
			return e, nil
		}
		// The reference holds the pod back until the Secret exists.
		a.set(secretEnv("STORAGE_CONFIG", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: found.Missing[0]}}, key))
		return e, notFound(found.Missing)
	}
	secret := found.Secrets[0]
	data, present := secret.Data[key]
	if !present && !required {
		return e, nil
	}
	a.set(secretEnv("STORAGE_CONFIG", secret, key))
	a.Used = append(a.Used, secret)
	if !present {
		return e, failure.Stall(ReasonSecretInvalid, "Secret %s has no key %q; add it, or correct storage.key", secret.Name, key)
	}
	if bytes.IndexByte(data, 0) >= 0 { // The entry becomes an environment variable, which cannot hold one.
		return e, failure.Stall(ReasonSecretInvalid, "key %q of Secret %s has zero bytes, as UTF-16 does; save it as UTF-8", key, secret.Name)
	}
	// The decoder's error is dropped, since it quotes the input.
	if json.Unmarshal(usertext.Decode(data), &e) != nil {
		return e, failure.Stall(ReasonSecretInvalid, "key %q of Secret %s must hold a JSON object of strings", key, secret.Name)
	}
	return e, nil
}
