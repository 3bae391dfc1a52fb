package picker

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	preciseScorer   = "precise-prefix-cache-scorer"
	preciseProducer = "precise-prefix-cache-producer"
	tokenProducer   = "token-producer"

	socketDir = "/tmp/tokenizer"
)

// Needs says what the plugins of a config need beside the picker itself.
type Needs struct{ LatencyPredictor, Tokenizer bool }

// NeedsOf reads the given text, or else that on the command line of picker, which may be nil.
func NeedsOf(text string, picker *corev1.Container) Needs {
	if text == "" && picker != nil {
		text, _ = takeAnywhere(picker.DeepCopy(), textFlags...)
	}
	c := parse(text)
	producers := c.plugins(tokenProducer)
	return Needs{
		LatencyPredictor: len(c.plugins("predicted-latency-producer")) > 0,
		Tokenizer:        (len(producers) == 0 && len(c.plugins(preciseProducer)) > 0) || (len(producers) > 0 && producers[0].get("parameters")["modelName"] == nil),
	}
}

// useSidecar points the plugins that tokenize at the pod's own tokenizer.
func (c config) useSidecar() {
	for _, plugin := range c.plugins(preciseScorer) {
		pool := plugin.ensure("parameters", "indexerConfig", "tokenizersPoolConfig")
		pool["modelName"], pool.ensure("uds")["socketFile"] = "base", socketDir+"/tokenizer-uds.socket"
	}
}

// liftTokenProcessor moves a setting of the precise scorer to where it has been since 0.7.
func (c config) liftTokenProcessor() {
	for _, plugin := range c.plugins(preciseScorer) {
		parameters := plugin.get("parameters")
		parameters.fill("tokenProcessorConfig", parameters.get("indexerConfig").take("tokenProcessorConfig"))
	}
}

// useWorkload has prompts tokenized by the tokenizer's Service. The precise scorer can use only a
// sidecar, so it becomes the two plugins that have replaced it.
func (c config) useWorkload(url, model string) {
	for _, scorer := range c.plugins(preciseScorer) {
		parameters := scorer.ensure("parameters")
		parameters.get("indexerConfig").take("tokenizersPoolConfig")
		producer := c.declare(preciseProducer, preciseScorer)
		producer.fill("parameters", map[string]any(parameters))
		scorer["name"], scorer["type"], scorer["parameters"] = scorer.name(), prefixScorer, map[string]any{producerKey: producer.name()}
		if parameters.get("kvEventsConfig")["discoverPods"] == true {
			c.ensure("dataLayer").add("sources", map[string]any{
				"pluginRef":  c.declare("endpoint-notification-source", preciseProducer).name(),
				"extractors": []any{map[string]any{"pluginRef": producer.name()}},
			})
		}
	}
	parameters := c.declare(tokenProducer, preciseProducer).ensure("parameters")
	parameters.take("udsTokenizerConfig")
	parameters.fill("modelName", model)
	parameters.ensure("vllm").fill("url", url)
}

// usesSidecar reports whether any plugin talks to the pod's own tokenizer.
func (c config) usesSidecar() bool {
	return len(c.plugins(preciseScorer)) > 0 ||
		slices.ContainsFunc(c.plugins(tokenProducer), func(p config) bool { return p.get("parameters")["udsTokenizerConfig"] != nil })
}

// removeSidecar takes the tokenizer out of a pod, with the volumes that only it needs.
func removeSidecar(pod *corev1.PodSpec) {
	sidecar := podspec.Container(pod.Containers, Tokenizer)
	if sidecar == nil {
		return
	}
	unused := sets.New[string]()
	for _, m := range sidecar.VolumeMounts {
		unused.Insert(m.Name)
	}
	pod.Containers = slices.DeleteFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == Tokenizer })
	for i := range pod.Containers {
		mounts := &pod.Containers[i].VolumeMounts
		*mounts = slices.DeleteFunc(*mounts, func(m corev1.VolumeMount) bool { return m.MountPath == socketDir })
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, m := range c.VolumeMounts {
			unused.Delete(m.Name)
		}
	}
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return unused.Has(v.Name) })
}
