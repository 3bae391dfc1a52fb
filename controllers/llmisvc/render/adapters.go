package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// AdapterListLabel is on a pod that loads adapters while it runs, and names its list. Each base model has
	// one of its own, so that a pod which still runs the last model does not get the next one's adapters.
	AdapterListLabel = "berth.serving.kserve.io/adapter-list"

	adapterDir, adapterListDir, tlsDir = "/mnt/lora", "/var/run/berth/adapters", "/var/run/kserve/tls"
	// innerPort is where a server listens, on the loopback address, while the sidecar has its own port.
	innerPort = 8100
)

// anyAdapter stands for the sources that the sidecar will be given, so that it gets the token for each hub.
var anyAdapter = []v1beta1.StorageURI{{URI: "hf://any/adapter", MountPath: adapterDir + "/a"}, {URI: "modelscope://any/adapter", MountPath: adapterDir + "/b"}}

// needsAdapterSidecar is also true for an engine whose requests do not pick an adapter by its name.
func (res *Resolved) needsAdapterSidecar() bool {
	api := res.profile().Adapters
	return res.LoadsLive || (api != nil && api.Select != "" && len(res.adapters()) > 0)
}

func (pod *Pod) loadsLive() bool { return pod.front != 0 && pod.workload.Resolved.LoadsLive }

// AdapterListName is that of the Secret with the lists. It is a Secret because a URI may be signed.
func (res *Resolved) AdapterListName() string { return res.name("-kserve-adapters") }

// AdapterListKey names the list for the spec's model. A refresh starts another, which holds no version yet.
// So do other signature rules, since a pod that does not check them must get no new adapter.
func (res *Resolved) AdapterListKey() string {
	return strings.TrimSuffix(res.modelKey()+"-"+res.SignatureRules, "-")
}

func (res *Resolved) modelKey() string {
	return origin.SourceID(strings.TrimSpace(res.Spec.Model.URI) + res.Service.Annotations[origin.RefreshAnnotation])
}

// IsListOfModel reports whether a key names a list for the spec's model, under whichever signature rules.
func (res *Resolved) IsListOfModel(key string) bool { return strings.HasPrefix(key, res.modelKey()) }

// AdapterList returns what the pods of the spec's model should load.
func (res *Resolved) AdapterList() []sidecarapi.Model {
	list := []sidecarapi.Model{}
	for _, a := range res.adapters() {
		list = append(list, sidecarapi.Model{Name: a.name, Spec: sidecarapi.Spec{StorageURI: strings.TrimSpace(a.URI)}})
	}
	return list
}

// AdapterLists returns the Secret, with the spec's list and those of the stored ones that are still in use. It is nil if there is none.
func (res *Resolved) AdapterLists(own []sidecarapi.Model, live *corev1.Secret, inUse sets.Set[string]) *corev1.Secret {
	lists := map[string][]byte{}
	for key, list := range live.Data {
		if inUse.Has(key) {
			lists[key] = list
			if res.LoadsLive && res.IsListOfModel(key) {
				lists[key] = withoutRemoved(list, own)
			}
		}
	}
	if res.LoadsLive {
		lists[res.AdapterListKey()], _ = json.Marshal(own) // Strings always marshal.
	}
	if len(lists) == 0 {
		return nil
	}
	return &corev1.Secret{ObjectMeta: res.meta(res.AdapterListName(), "workload"), Data: lists}
}

// withoutRemoved returns a stored list without the adapters whose names the spec no longer has.
func withoutRemoved(stored []byte, own []sidecarapi.Model) []byte {
	list := []sidecarapi.Model{}
	_ = json.Unmarshal(stored, &list) // A broken list loads nothing either.
	stored, _ = json.Marshal(slices.DeleteFunc(list, func(old sidecarapi.Model) bool {
		return !slices.ContainsFunc(own, func(m sidecarapi.Model) bool { return m.Name == old.Name })
	}))
	return stored
}

// addAdapterSidecar puts the sidecar in front of the server, if the pod needs it. As an init container
// that keeps running, it stops only after the server has finished its streams.
func (pod *Pod) addAdapterSidecar(own []corev1.Container) (err error) {
	if pod.front == 0 {
		return nil
	}
	res, spec := pod.workload.Resolved, &pod.Template.Spec
	c := &corev1.Container{SecurityContext: podspec.Unprivileged(), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError}
	if pod.loadsLive() {
		if c, err = pod.adapterLoader(own); err != nil {
			return err
		}
	}
	server := podspec.Container(spec.Containers, mainContainer)
	if pod.loadsLive() { // Any of these may hold the server's API key.
		for _, source := range server.EnvFrom {
			source.Prefix = sidecarapi.ServerPrefix + source.Prefix
			c.EnvFrom = append(c.EnvFrom, source)
		}
	}
	podspec.Confine(spec, c, server.SecurityContext)
	api, _ := json.Marshal(res.profile().Adapters) // API types always marshal.
	c.Name, c.Image, c.Resources = sidecarapi.AdapterContainer, res.Settings.Installation.SidecarImage, res.Settings.Agent.Requirements()
	c.Args = append(c.Args, fmt.Sprint("--port=", pod.front), fmt.Sprint("--component-port=", innerPort), "--drain-period=0",
		podspec.Literal("--adapter-api="+string(api)), podspec.Literal("--base-model="+*res.Spec.Model.Name), "--adapter-prefix="+res.qualified(""))
	for _, a := range res.adaptersAtStart() {
		c.Args = append(c.Args, podspec.Literal("--adapter="+a.name))
	}
	if certificate := podspec.Mount(server, tlsDir); res.TLS && certificate != nil {
		podspec.AddMount(c, *certificate)
		c.Args = append(c.Args, "--cert-dir="+tlsDir)
	}
	if pod.loadsLive() {
		signaturepolicy.Enforce(&pod.Template, c)
	}
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	c.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 1, ProbeHandler: corev1.ProbeHandler{
		HTTPGet: &corev1.HTTPGetAction{Path: sidecarapi.AdapterReadyPath, Port: intstr.FromInt32(sidecarapi.AdminPort)},
	}}
	spec.InitContainers = append(spec.InitContainers, *c)
	return nil
}

// adapterLoader returns a container with the credentials and the volume that an adapter's own download would have.
func (pod *Pod) adapterLoader(own []corev1.Container) (*corev1.Container, error) {
	res := pod.workload.Resolved
	c, _, err := pod.separateDownload(anyAdapter, own, nil, res.Settings)
	if err != nil {
		return nil, err
	}
	c.Args = []string{"--enable-puller", "--config-dir=" + adapterListDir, "--config-file=" + res.AdapterListKey(), "--model-dir=" + adapterDir}
	modelmount.ReachRegistries(&pod.Template.Spec, c, pod.inputs.PullSecrets, res.Settings)
	const volume = "adapter-lists"
	podspec.AddVolume(&pod.Template.Spec, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: res.AdapterListName()}}})
	podspec.AddMount(c, corev1.VolumeMount{Name: volume, MountPath: adapterListDir, ReadOnly: true})
	pod.Template.Labels[AdapterListLabel] = res.AdapterListKey()
	return c, nil
}
