package render

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/picker"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	tokenizerComponent = "tokenizer"
	// sidecarModelPath is where the tokenizer in the scheduler's pod looks for the model "base".
	sidecarModelPath = modelmount.DefaultPath + "/base"
	// sidecarFiles are all that it needs of a model.
	sidecarFiles = `["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.json", "merges.txt", "config.json", "generation_config.json"]`
	// tokenizerFiles add what vLLM needs to render a chat. Each also matches an encrypted file's name.
	tokenizerFiles = `["*.json*", "*.jinja*", "*.txt*", "*.model*", "*.tiktoken*", "*.py*"]`
)

// tokenizer returns the workload that turns prompts into tokens for the scheduler, or nil.
func (res *Resolved) tokenizer(s *v1alpha2.SchedulerSpec) *Workload {
	if s.Tokenizer == nil {
		return nil
	}
	w := &Workload{Resolved: res, role: tokenizer, Condition: v1alpha2.TokenizerReady, Spec: &v1alpha2.WorkloadSpec{}}
	if w.Name, _ = w.Names(); s.Tokenizer.Template == nil {
		return w
	}
	inheritDownloadEnv(&w.add(s.Tokenizer.Template, tokenizerComponent, nil, nil).Template.Spec, res.Spec.Template)
	account := cmp.Or(namedAccount(s.Tokenizer.Template), namedAccount(res.Spec.Template))
	w.identify(Identity{Name: account, Source: account})
	return w
}

func (res *Resolved) tokenizerService() *corev1.Service {
	return &corev1.Service{ObjectMeta: res.meta(res.Tokenizer.Name, tokenizerComponent), Spec: corev1.ServiceSpec{
		Selector: res.labels(tokenizerComponent), Ports: []corev1.ServicePort{servicePort("http", "http", serverPort)},
	}}
}

// tokenizerURL is empty without a tokenizer.
func (res *Resolved) tokenizerURL() string {
	if res.Tokenizer == nil {
		return ""
	}
	return fmt.Sprintf("http://%s:%d", res.Hosts(res.Tokenizer.Name)[1], serverPort)
}

// narrowToTokenizer has the pod fetch only what a tokenizer needs of a model.
func (pod *Pod) narrowToTokenizer() {
	w, spec, files := pod.workload, &pod.Template.Spec, tokenizerFiles
	confidential := w.Resolved.Spec.Model.Confidential.IsEnabled()
	if engine := w.Resolved.Spec.Template; confidential && engine != nil {
		spec.RuntimeClassName = cmp.Or(spec.RuntimeClassName, engine.RuntimeClassName) // The key is given out only in that runtime.
	}
	if w.role == scheduler {
		moveToSidecarPath(spec)
		if !confidential {
			files = sidecarFiles
		}
	}
	for i, c := range spec.InitContainers {
		if slices.Contains(w.Downloaders(), c.Name) && c.Name != modelmount.ModelcarInitName {
			podspec.DefaultEnv(&spec.InitContainers[i], "STORAGE_ALLOW_PATTERNS", files)
		}
	}
}

func moveToSidecarPath(pod *corev1.PodSpec) {
	sidecar, modelcar := podspec.Container(pod.Containers, picker.Tokenizer), podspec.Container(pod.Containers, modelmount.ModelcarName)
	if modelcar == nil {
		if mount := podspec.Mount(sidecar, modelmount.DefaultPath); mount != nil {
			mount.MountPath = sidecarModelPath
		}
		return
	}
	// A modelcar makes a link in the folder above the model's.
	for _, c := range []*corev1.Container{sidecar, modelcar} {
		if mount := podspec.Mount(c, path.Dir(modelmount.DefaultPath)); mount != nil {
			mount.MountPath = path.Dir(sidecarModelPath)
		}
	}
	if i := slices.Index(modelcar.Args, modelmount.DefaultPath); i >= 0 {
		modelcar.Args[i] = sidecarModelPath
	}
}
