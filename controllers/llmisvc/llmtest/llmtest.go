// Package llmtest composes services from YAML and Berth's own presets, without a cluster.
package llmtest

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/testing/tool"
)

// Settings are the defaults of a manager in the namespace kserve.
var Settings = settings.Defaults(settings.Installation{Namespace: "kserve", ClusterDomain: "cluster.local", InitializerImage: "initializer:1"})

// Configs stands in for a cache.
type Configs []*v1alpha2.LLMInferenceServiceConfig

// Get implements client.Reader's Get.
func (all Configs) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	for _, config := range all {
		if client.ObjectKeyFromObject(config) == key {
			*into.(*v1alpha2.LLMInferenceServiceConfig) = *config
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

// Presets returns those in config/presets, as the chart installs them. Do not change them.
var Presets = sync.OnceValues(func() (presets Configs, _ error) {
	files, err := filepath.Glob(filepath.Join(tool.Root(), "config", "presets", "*.yaml"))
	for _, file := range files {
		preset := &v1alpha2.LLMInferenceServiceConfig{}
		text, err := os.ReadFile(file)
		if err == nil {
			err = yaml.UnmarshalStrict(text, preset)
		}
		if err != nil {
			return nil, err
		}
		preset.Namespace, preset.Labels = "kserve", map[string]string{serving.BuiltInLabel: preset.Name}
		presets = append(presets, preset)
	}
	return presets, err
})

// Spec parses a spec.
func Spec(t require.TestingT, text string) *compose.Spec {
	spec := &compose.Spec{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), spec))
	return spec
}

// Service returns the service ns/m with the given spec, and a model unless that has one.
func Service(t require.TestingT, spec string) *v1alpha2.LLMInferenceService {
	svc := &v1alpha2.LLMInferenceService{Spec: *Spec(t, spec)}
	if svc.Namespace, svc.Name = "ns", "m"; svc.Spec.Model.URI == "" {
		svc.Spec.Model.URI = "hf://acme/tiny"
	}
	return svc
}

// Config returns a config in the namespace ns.
func Config(t require.TestingT, name, spec string) *v1alpha2.LLMInferenceServiceConfig {
	config := &v1alpha2.LLMInferenceServiceConfig{Spec: *Spec(t, spec)}
	config.Namespace, config.Name = "ns", name
	return config
}

// Composer knows the presets and the given configs.
func Composer(t require.TestingT, configs ...*v1alpha2.LLMInferenceServiceConfig) compose.Composer {
	presets, err := Presets()
	require.NoError(t, err)
	return compose.Composer{Configs: append(Configs(configs), presets...), Naming: compose.Naming{Prefix: "kserve-", Pin: true}, Settings: Settings}
}
