package modelmount

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// ReasonNoKey is the reason of the error for a confidential model that names no key.
const ReasonNoKey = "NoDecryptionKey"

const resourceIDVariable = "CONFIDENTIAL_RESOURCE_ID"

var resourceID = regexp.MustCompile(`^kbs://(/[\w.-]*[\w-][\w.-]*){3}$`)

// Decryption returns a model's confidential as a Request has it, which is nil unless it is enabled.
func Decryption(given *serving.ConfidentialSpec) *serving.ConfidentialSpec {
	if !given.IsEnabled() {
		return nil
	}
	return &serving.ConfidentialSpec{Enabled: true, ResourceID: strings.TrimSpace(given.ResourceID)}
}

// CheckConfidential checks the result of Decryption, for a model with the given sources.
func CheckConfidential(c *serving.ConfidentialSpec, at *field.Path, uris ...string) (v admit.Verdict) {
	switch {
	case c == nil:
		return v
	case c.ResourceID == "":
		v.Warnings = append(v.Warnings, at.Child("resourceId").String()+" is unset, so no pod starts unless its initializer has the variable "+resourceIDVariable)
	case !resourceID.MatchString(c.ResourceID):
		v.Errors = append(v.Errors, field.Invalid(at.Child("resourceId"), c.ResourceID, "must be kbs:///<repository>/<type>/<tag>"))
	}
	for _, uri := range uris {
		if !isDownload(uri) {
			v.Warnings = append(v.Warnings, at.String()+" has no effect on a "+scheme(tidy(uri))+":// source, which is mounted and not downloaded")
		}
	}
	return v
}

// decrypt sets its variables last, so that nothing which was merged into the container turns decryption off.
func (j *injection) decrypt(download *corev1.Container) error {
	c := j.request.Confidential
	if c == nil {
		return nil
	}
	podspec.SetEnv(download, corev1.EnvVar{Name: "CONFIDENTIAL_ENABLED", Value: "true"})
	if c.ResourceID != "" {
		podspec.SetEnv(download, corev1.EnvVar{Name: resourceIDVariable, Value: podspec.Literal(c.ResourceID)})
	}
	if podspec.EnvVar(download, resourceIDVariable) == nil && len(download.EnvFrom) == 0 && download.Image == j.settings.StorageInitializer.Image {
		return failure.Stall(ReasonNoKey, "the model is confidential and names no key; set confidential.resourceId")
	}
	return nil
}
