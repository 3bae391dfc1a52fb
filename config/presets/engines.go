// Package presets gives programs the profiles of the model servers that Berth knows. Each is one file,
// which the chart also installs. A service that names no engine gets vLLM's from here, so that it also
// applies beside the presets that KServe has installed.
package presets

import (
	"embed"
	"io/fs"
	"sync"

	"k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

// DefaultEngine is that of a service that names none.
const DefaultEngine = "vllm"

//go:embed engine-*.yaml
var files embed.FS

var profiles = sync.OnceValue(func() map[string]*v1alpha2.EngineProfile {
	all := map[string]*v1alpha2.EngineProfile{}
	names, err := fs.Glob(files, "*.yaml")
	runtime.Must(err)
	for _, name := range names {
		var config v1alpha2.LLMInferenceServiceConfig
		data, err := files.ReadFile(name)
		runtime.Must(err)
		runtime.Must(yaml.UnmarshalStrict(data, &config))
		all[config.Spec.Engine] = config.Spec.EngineProfile
	}
	return all
})

// DefaultProfile returns that of DefaultEngine. Do not change it.
func DefaultProfile() *v1alpha2.EngineProfile { return profiles()[DefaultEngine] }

// Metrics returns the names that any of the engines has. Do not change them.
var Metrics = sync.OnceValue(func() (all v1alpha2.EngineMetrics) {
	for _, profile := range profiles() {
		m := profile.Metrics
		all.Waiting, all.Running, all.CacheUse = append(all.Waiting, m.Waiting...), append(all.Running, m.Running...), append(all.CacheUse, m.CacheUse...)
	}
	return all
})
