package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/admit"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

// secretKeys are the fields of a storage Secret's entry that hold a credential.
var secretKeys = []string{
	"secret_access_key", "session_token", "client_secret", "account_key", "base64_service_account_key_file", "tls_key", "kerberos_keytab", "headers",
}

func (c *checker) checkStorage(p Part) {
	files, at := p.Files().AsConfigured(c.settings), p.Path().Child("storageUris")
	hasPath := files.Storage != nil && files.Storage.Path != nil
	if files.URI != "" && hasPath {
		c.refuse(field.Forbidden(p.Path().Child(p.Inline.Field, "storage", "path"), "excludes storageUri; keep one"))
	}
	if files.Storage != nil && c.mode != v1beta1.ModelMesh {
		c.refuse(secretParameters(files.Storage.Parameters, p.Path().Child(p.Inline.Field, "storage", "parameters"))...)
	}
	if len(files.Many) > 0 && (files.URI != "" || hasPath) {
		c.refuse(field.Forbidden(at, "excludes storageUri, storage.path and STORAGE_URI; move that source into the list"))
	}
	c.refuse(admit.URI(p.Path().Child("storageUri"), files.URI)...)
	c.checkSources(files.Many, at)
	c.checkImages(files, at)
	c.checkDownload(p, files)
}

// checkDownload covers the fields that say how a predictor's files are fetched.
func (c *checker) checkDownload(p Part, files modelmount.Request) {
	if files.Container != "" && !files.Downloads() {
		c.warn(p.Path().Child("storageContainerName"), "has no effect: nothing is downloaded")
	}
	at := p.Path().Child("confidential")
	if files.Confidential != nil && files.IsEmpty() {
		c.refuse(field.Required(p.Path().Child("model", "storageUri"), "a confidential model needs a source to decrypt"))
	}
	verdict := modelmount.CheckConfidential(files.Confidential, at, files.URIs()...)
	c.Errors, c.Warnings = append(c.Errors, verdict.Errors...), append(c.Warnings, verdict.Warnings...)
}

// checkImages refuses a path inside an image's, since an image is mounted whole and read-only.
func (c *checker) checkImages(files modelmount.Request, at *field.Path) {
	images := 0
	for i, image := range files.Many {
		if !modelmount.IsImage(image.URI) {
			continue
		}
		if images++; images > modelmount.MaxImages {
			c.refuse(field.Forbidden(at, fmt.Sprintf("may have at most %d images", modelmount.MaxImages)))
			return
		}
		for j, other := range files.Many {
			if i != j && strings.HasPrefix(mountPathOf(other), mountPathOf(image)+"/") {
				c.refuse(field.Invalid(at.Index(j).Child("mountPath"), other.MountPath, "is inside the path of an image; put it beside that"))
			}
		}
	}
}

func mountPathOf(source v1beta1.StorageURI) string {
	return path.Clean(cmp.Or(source.MountPath, modelmount.DefaultPath))
}

func (c *checker) checkSources(sources []v1beta1.StorageURI, at *field.Path) {
	var downloads []v1beta1.StorageURI
	mounted := map[string]bool{}
	for i, source := range sources {
		source.MountPath = cmp.Or(source.MountPath, modelmount.DefaultPath)
		if strings.TrimSpace(source.URI) == "" {
			c.refuse(field.Required(at.Index(i).Child("uri"), "give a source such as s3://bucket/path"))
		}
		c.refuse(admit.URI(at.Index(i).Child("uri"), source.URI)...)
		clean, mountPath := path.Clean(source.MountPath), at.Index(i).Child("mountPath")
		isMounted := modelmount.IsClaim(source.URI) || modelmount.IsImage(source.URI)
		wasMounted, taken := mounted[clean]
		switch {
		case !path.IsAbs(clean) || clean == "/" || slices.Contains(strings.Split(source.MountPath, "/"), ".."):
			c.refuse(field.Invalid(mountPath, source.MountPath, `must be an absolute path below /, with no ".."`))
		case taken && (isMounted || wasMounted):
			c.refuse(field.Invalid(mountPath, source.MountPath, "is taken by another entry; a claim or an image needs a path of its own"))
		case !isMounted:
			downloads = append(downloads, source)
		}
		mounted[clean] = isMounted
	}
	if len(downloads) > 1 {
		if parent := modelmount.CommonParent(downloads); parent == "/" || mounted[parent] {
			c.refuse(field.Forbidden(at, "downloads share one volume, so put their mount paths in one folder that is no claim's, such as /mnt/models"))
		}
	}
}

// secretParameters refuses credentials among a storage's parameters, which are copied into the pod spec.
func secretParameters(parameters map[string]string, at *field.Path) (errs field.ErrorList) {
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if slices.Contains(secretKeys, strings.ToLower(strings.TrimSpace(key))) && parameters[key] != "" {
			errs = append(errs, field.Forbidden(at.Key(key), "would be readable in the pod spec; move it to the storage Secret's entry"))
		}
	}
	return errs
}
