// Package kinds lists Berth's kinds, under the names that people type.
package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/controllers/isvc"
	"github.com/berth-serving/berth/controllers/llmisvc"
	"github.com/berth-serving/berth/controllers/localmodel"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/operator/scheme"
)

// The managers.
const (
	ISVCManager       = "isvc-manager"
	LLMManager        = "llmisvc-manager"
	LocalModelManager = "localmodel-manager"
)

// Managers has the definition of each.
var Managers = map[string]func() manager.Definition{ISVCManager: isvc.Manager, LLMManager: llmisvc.Manager, LocalModelManager: localmodel.Manager}

// A Kind is one of Berth's, in its storage version.
type Kind struct {
	Name, Version, Short string
	Manager              string
	Namespaced           bool
	// Reports is true if the kind has a Ready condition.
	Reports bool
}

// The kinds.
var (
	Service          = Kind{"InferenceService", "v1beta1", "isvc", ISVCManager, true, true}
	LLMService       = Kind{"LLMInferenceService", "v1alpha2", "llmisvc", LLMManager, true, true}
	Graph            = Kind{"InferenceGraph", "v1alpha1", "ig", ISVCManager, true, true}
	TrainedModel     = Kind{"TrainedModel", "v1alpha1", "tm", ISVCManager, true, true}
	NamespaceCache   = Kind{"LocalModelNamespaceCache", "v1alpha1", "", LocalModelManager, true, true}
	Cache            = Kind{"LocalModelCache", "v1alpha1", "", LocalModelManager, false, true}
	NodeGroup        = Kind{"LocalModelNodeGroup", "v1alpha1", "", LocalModelManager, false, true}
	Node             = Kind{"LocalModelNode", "v1alpha1", "", LocalModelManager, false, false}
	Runtime          = Kind{"ServingRuntime", "v1alpha1", "", ISVCManager, true, false}
	ClusterRuntime   = Kind{"ClusterServingRuntime", "v1alpha1", "", ISVCManager, false, false}
	StorageContainer = Kind{"ClusterStorageContainer", "v1alpha1", "", ISVCManager, false, false}
	LLMConfig        = Kind{"LLMInferenceServiceConfig", "v1alpha2", "", LLMManager, true, false}

	All = []Kind{Service, LLMService, Graph, TrainedModel, NamespaceCache, Cache, NodeGroup, Node, Runtime, ClusterRuntime, StorageContainer, LLMConfig}
	// Serving are the kinds that run pods. A graph comes after the services that it may name.
	Serving = []Kind{Service, LLMService, Graph}
)

// Scheme is shared by all of the plugin's clients and decoders.
var Scheme = scheme.New()

// GVK returns the kind's group, version and name.
func (k Kind) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: serving.GroupName, Version: k.Version, Kind: k.Name}
}

// CRD returns the name of the kind's definition.
func (k Kind) CRD() string { return strings.ToLower(k.Name) + "s." + serving.GroupName }

// Ref returns a reference to an object of this kind that kubectl accepts.
func (k Kind) Ref(name string) string {
	if k.Short != "" {
		return k.Short + "/" + name
	}
	return strings.ToLower(k.Name) + "/" + name
}

// Named finds a kind by any name that kubectl knows it under.
func Named(name string) (Kind, bool) {
	name = strings.TrimSuffix(strings.ToLower(name), "."+serving.GroupName)
	for _, k := range All {
		if singular := strings.ToLower(k.Name); name != "" && (name == k.Short || name == singular || name == singular+"s") {
			return k, true
		}
	}
	return Kind{}, false
}

// Of returns the kind of an object, and whether it is one of Berth's.
func Of(obj runtime.Object) (Kind, bool) {
	gvk := obj.GetObjectKind().GroupVersionKind()
	k, found := Named(gvk.Kind)
	return k, found && gvk.GroupKind() == k.GVK().GroupKind()
}

// Status returns the part of an object's status that all kinds share. What cannot be read is left empty.
func Status(obj *unstructured.Unstructured) (status serving.Status) {
	fields, _ := obj.Object["status"].(map[string]any)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status)
	return status
}
