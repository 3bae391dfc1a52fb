package main

import (
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-tools/pkg/crd"
)

type schema = apiextensionsv1.JSONSchemaProps

// openTypes are the embedded types whose fields the CRDs do not list. The API server stores them
// as given, and the admission webhooks check them against the Go types instead.
var openTypes = []string{
	"Affinity", "ContainerResizePolicy", "ContainerRestartRule", "EnvFromSource", "EnvVarSource",
	"EphemeralContainer", "HTTPRouteRule", "Lifecycle", "PodDNSConfig", "PodOS", "PodSecurityContext",
	"Probe", "ResourceRequirements", "SecurityContext", "TopologySpreadConstraint", "Volume",
}

// describedTypes are the embedded types whose fields keep a description, cut to one sentence.
var describedTypes = []string{"Container", "PodSpec", "DeploymentStrategy", "RollingUpdateDeployment",
	"HorizontalPodAutoscalerBehavior", "PersistentVolumeSpec", "PersistentVolumeClaimSpec"}

func isOurs(ident crd.TypeIdent) bool {
	return strings.HasPrefix(ident.Package.PkgPath, "github.com/berth-serving/")
}

// shrink edits the schemas of embedded types, before they are copied into the CRDs.
func shrink(schemata map[crd.TypeIdent]schema) {
	for ident, s := range schemata {
		if isOurs(ident) {
			continue
		}
		s.Description = ""
		switch {
		case slices.Contains(openTypes, ident.Name):
			s = schema{Type: "object", XPreserveUnknownFields: new(true)}
		case ident.Name == "Container" || ident.Name == "PodSpec":
			// These are overrides here, so even a name or the containers may be left out.
			s.Required = nil
		}
		for name, field := range s.Properties {
			if field.Description = firstSentence(field.Description); !slices.Contains(describedTypes, ident.Name) {
				field.Description = ""
			}
			if name == "rules" {
				field.XValidations = nil // they look into HTTPRouteRule, which is open
			}
			s.Properties[name] = field
		}
		schemata[ident] = s
	}
}

var sentenceEnd = regexp.MustCompile(`\.( [A-Z]|$)`)

func firstSentence(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if at := sentenceEnd.FindStringIndex(text); at != nil {
		return text[:at[0]+1]
	}
	return text
}

// finish makes a flattened schema valid again after shrink.
func finish(root *schema, kind string) {
	root.Properties["metadata"] = schema{Type: "object"}
	crd.EditSchema(root, visitor(func(s *schema) {
		if s == nil {
			return
		}
		s.Description = strings.Join(strings.Fields(s.Description), " ")
		declareListKeys(s)
		if kind == "LLMInferenceServiceConfig" && s.Type == "string" {
			s.Pattern = "" // a config's strings may be templates
		}
	}))
}

// abridge drops the descriptions of the status, and of the fields of pods and containers. The stored version has them too.
func abridge(root *schema) {
	status := root.Properties["status"]
	crd.EditSchema(&status, visitor(func(s *schema) {
		if s != nil && s != &status {
			s.Description = ""
		}
	}))
	root.Properties["status"] = status
	crd.EditSchema(root, visitor(func(s *schema) {
		if s == nil {
			return
		}
		_, isPod := s.Properties["initContainers"]
		_, isContainer := s.Properties["imagePullPolicy"]
		for name, field := range s.Properties {
			if isPod || isContainer {
				field.Description = ""
				s.Properties[name] = field
			}
		}
	}))
}

// declareListKeys gives a list that merges by key the declared, required keys that the API server demands.
func declareListKeys(list *schema) {
	for _, key := range list.XListMapKeys {
		item := list.Items.Schema
		if _, declared := item.Properties[key]; !declared {
			if item.Properties == nil {
				item.Properties = map[string]schema{}
			}
			item.Properties[key] = schema{Type: "string"}
		}
		if item.Properties[key].Default == nil && !slices.Contains(item.Required, key) {
			item.Required = append(item.Required, key)
		}
	}
}

type visitor func(*schema)

func (v visitor) Visit(s *schema) crd.SchemaVisitor {
	v(s)
	return v
}
