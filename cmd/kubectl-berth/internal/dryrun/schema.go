package dryrun

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/config/crd"
)

// A definition is what matters here of a CRD.
type definition struct {
	Spec struct {
		Versions []struct {
			Name   string `json:"name"`
			Schema struct {
				OpenAPI spec.Schema `json:"openAPIV3Schema"`
			} `json:"schema"`
		} `json:"versions"`
	} `json:"spec"`
}

// schema returns that of one version of a kind.
func (s *Snapshot) schema(kind kinds.Kind, version string) (*spec.Schema, error) {
	if s.definitions[kind] == nil {
		shipped, err := embedded(crd.Files, kind.CRD()+".yaml")
		if err != nil {
			return nil, err
		}
		s.definitions[kind] = cluster.As[definition](shipped)
	}
	for _, v := range s.definitions[kind].Spec.Versions {
		if v.Name == version {
			return &v.Schema.OpenAPI, nil
		}
	}
	return nil, fmt.Errorf("apiVersion: Unsupported value: use %s", kind.GVK().GroupVersion())
}

// fillDefaults drops nulls and adds a schema's defaults, as the API server does.
func fillDefaults(value any, schema *spec.Schema) {
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && schema.Items != nil; i++ {
			fillDefaults(value[i], schema.Items.Schema)
		}
	case map[string]any:
		for name, property := range schema.Properties {
			if value[name] == nil {
				if delete(value, name); property.Default != nil && name != "status" {
					value[name] = runtime.DeepCopyJSONValue(property.Default)
				}
			}
			fillDefaults(value[name], &property)
		}
		for _, item := range value {
			if further := schema.AdditionalProperties; further != nil && further.Schema != nil {
				fillDefaults(item, further.Schema)
			}
		}
	}
}

// conform checks required fields, enums, bounds and patterns. A schema's CEL rules are left to the API server.
func conform(obj cluster.Object, schema *spec.Schema) error {
	var faults []string
	for _, err := range validate.NewSchemaValidator(schema, nil, "", strfmt.Default).Validate(obj.Object).Errors {
		faults = append(faults, strings.TrimPrefix(strings.Replace(err.Error(), " in body", ":", 1), "."))
	}
	slices.Sort(faults)
	var errs []error
	for _, fault := range faults {
		errs = append(errs, errors.New(fault))
	}
	return errors.Join(errs...)
}
