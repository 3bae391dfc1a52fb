package crds

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/config/crd"
)

// RevisionAnnotation numbers the revisions of a CRD. `make generate` raises it with each change.
const RevisionAnnotation = "berth.serving.kserve.io/schema-revision"

var revisionLine = regexp.MustCompile(regexp.QuoteMeta(RevisionAnnotation) + `: "(\d+)"`)

// shippedRevision finds the revision without parsing the CRD. Parsing takes much memory, and most starts
// apply no CRD.
func shippedRevision(name string) (int, error) {
	file, err := crd.Files.Open(name + ".yaml")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	head := make([]byte, 512)
	if _, err := file.Read(head); err != nil {
		return 0, err
	}
	match := revisionLine.FindSubmatch(head)
	if match == nil {
		return 0, fmt.Errorf("this build's CRD %s has no revision", name)
	}
	return strconv.Atoi(string(match[1]))
}

func shipped(name string) (*definition, error) {
	data, err := crd.Files.ReadFile(name + ".yaml")
	if err != nil {
		return nil, err
	}
	var def definition
	return &def, yaml.Unmarshal(data, &def)
}

// revisionOf is zero for a CRD from KServe.
func revisionOf(def metav1.Object) int {
	revision, _ := strconv.Atoi(def.GetAnnotations()[RevisionAnnotation])
	return revision
}

// firstLoss returns a version or field that live has and next lacks, or "". The API server would
// drop it from each stored object at that object's next write.
func firstLoss(live, next *definition) string {
	for _, had := range live.Spec.Versions {
		i := slices.IndexFunc(next.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == had.Name })
		if i < 0 {
			return had.Name
		}
		if had.Schema != nil {
			if lost := lostField(had.Name, had.Schema.OpenAPIV3Schema, next.Spec.Versions[i].Schema.OpenAPIV3Schema); lost != "" {
				return lost
			}
		}
	}
	return ""
}

func lostField(path string, had, has *apiextensionsv1.JSONSchemaProps) string {
	switch {
	case had == nil || has == nil || ptr.Deref(has.XPreserveUnknownFields, false):
		return ""
	case had.Items != nil && has.Items != nil:
		return lostField(path+"[]", had.Items.Schema, has.Items.Schema)
	case has.AdditionalProperties != nil:
		if had.AdditionalProperties == nil {
			return ""
		}
		return lostField(path+".*", had.AdditionalProperties.Schema, has.AdditionalProperties.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(had.Properties)) {
		kept, found := has.Properties[name]
		if !found {
			return path + "." + name
		}
		if lost := lostField(path+"."+name, new(had.Properties[name]), &kept); lost != "" {
			return lost
		}
	}
	return ""
}
