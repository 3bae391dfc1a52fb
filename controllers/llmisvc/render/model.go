package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/picker"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelversion"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const adapterPrefix = "lora-"

type adapter struct {
	name string
	v1beta1.StorageURI
}

func (res *Resolved) adapters() (all []adapter) {
	if !rules.Downloads(res.Spec) {
		return nil
	}
	for i, a := range rules.Adapters(res.Spec) {
		all = append(all, adapter{strings.TrimSpace(ptr.Deref(a.Name, "")), v1beta1.StorageURI{URI: a.URI, MountPath: fmt.Sprint(adapterDir, "/", i)}})
	}
	return all
}

// adaptersAtStart returns those that are part of the pods' templates.
func (res *Resolved) adaptersAtStart() []adapter {
	if res.LoadsLive {
		return nil
	}
	return res.adapters()
}

// storageAnnotations are those of the service that say how its model is fetched.
func (res *Resolved) storageAnnotations() map[string]string {
	return withPrefix(res.Service.Annotations, "storage.kserve.io/", "serving.kserve.io/storage", "serving.kserve.io/secretName", res.Settings.Credentials.SecretNameAnnotation)
}

// Model returns the source of the pod's model, which is empty if Berth mounts none.
func (pod *Pod) Model() modelmount.Request {
	w, target := pod.workload, mainContainer
	if w.role == scheduler {
		target = picker.Tokenizer
	}
	if !rules.Downloads(w.Resolved.Spec) || podspec.Container(pod.Template.Spec.Containers, target) == nil {
		return modelmount.Request{}
	}
	return modelmount.Request{URI: strings.TrimSpace(w.Resolved.Spec.Model.URI), Confidential: modelmount.Decryption(w.Resolved.Spec.Model.Confidential), Targets: []string{target}}
}

func (pod *Pod) adapters() []adapter {
	if !pod.workload.IsEngine() || pod.Model().IsEmpty() {
		return nil
	}
	return pod.workload.Resolved.adaptersAtStart()
}

// Files returns all that the pod needs, for modelmount to gather its inputs.
func (pod *Pod) Files() (files modelmount.Request) {
	if model := pod.Model(); model.URI != "" {
		files.Many, files.Confidential = []v1beta1.StorageURI{{URI: model.URI}}, model.Confidential
	}
	for _, a := range pod.adapters() {
		files.Many = append(files.Many, a.StorageURI)
	}
	if pod.loadsLive() {
		files.Many = slices.Concat(files.Many, anyAdapter, []v1beta1.StorageURI{{URI: "oci+fetch://any/adapter"}})
	}
	return files
}

// Downloaders names the init containers that may fetch files.
func (w *Workload) Downloaders() []string {
	all := []string{modelmount.InitializerName, modelmount.ModelcarInitName, modelmount.CheckerName}
	for _, pod := range w.Pods {
		if custom := pod.Mounted.Container; custom != nil {
			all = append(all, custom.Spec.Container.Name)
		}
	}
	for i := range w.Resolved.adaptersAtStart() {
		all = append(all, fmt.Sprint(adapterPrefix, i))
	}
	return all
}

// Mount adds the model and its adapters to the template, from what the cluster holds for Files.
// Until then the template has the account whose credentials are used, and afterwards its own.
func (pod *Pod) Mount(in modelmount.Inputs) (_ modelmount.Result, err error) {
	p, spec := pod.workload.Resolved, &pod.Template.Spec
	pod.inputs = in
	if rules.OverridesDownload(p.Spec, spec) {
		c := podspec.Container(spec.InitContainers, modelmount.InitializerName)
		c.Command, c.Args = nil, nil
	}
	own := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool { return c.Name != modelmount.InitializerName })
	if pod.Mounted, err = modelmount.Inject(&pod.Template, p.Service.Namespace, pod.Model(), in, p.Settings); err != nil {
		return pod.Mounted, err
	}
	for i, a := range pod.adapters() {
		if err := pod.mountAdapter(fmt.Sprint(adapterPrefix, i), a, own); err != nil {
			return pod.Mounted, fmt.Errorf("adapter %s: %w", a.name, err)
		}
	}
	if err := pod.addAdapterSidecar(own); err != nil {
		return pod.Mounted, err
	}
	if addCacheTiers(spec, pod.workload.Spec.KVCacheOffloading); !pod.workload.IsEngine() && !pod.Model().IsEmpty() {
		pod.narrowToTokenizer()
	}
	// Settings for a download that there is none of are no container.
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == modelmount.InitializerName && (c.Image == "" || (rules.Downloads(p.Spec) && len(c.Args) == 0))
	})
	spec.ServiceAccountName, spec.DeprecatedServiceAccount = pod.workload.Identity.Name, ""
	return pod.Mounted, nil
}

// mountAdapter gives an adapter a download of its own, since it may need another storage
// container than the model. Own holds the owner's settings for the model's download, if any.
func (pod *Pod) mountAdapter(name string, a adapter, own []corev1.Container) error {
	download, reports, err := pod.separateDownload([]v1beta1.StorageURI{a.StorageURI}, own, pod.inputs.Containers, pod.workload.Resolved.Settings)
	if download != nil {
		download.Name = name
		pod.Template.Spec.InitContainers = append(pod.Template.Spec.InitContainers, *download)
	}
	if reports {
		modelversion.Trust(&pod.Template, name)
	}
	return err
}

// separateDownload gives the pod the volumes for some sources. It returns the container that would download them,
// which is not in the pod yet, or nil if they are mounted, and whether its report of versions can be trusted.
func (pod *Pod) separateDownload(sources []v1beta1.StorageURI, own []corev1.Container, containers []v1alpha1.ClusterStorageContainer, cfg *settings.Settings) (_ *corev1.Container, reports bool, _ error) {
	spec := &pod.Template.Spec
	defer func(others []corev1.Container) { spec.InitContainers = others }(spec.InitContainers)
	spec.InitContainers = nil
	// The container gets another name, and one of the owner's must not inherit the trust in this one.
	defer func(annotations map[string]string) { pod.Template.Annotations = annotations }(maps.Clone(pod.Template.Annotations))
	for _, c := range own {
		spec.InitContainers = append(spec.InitContainers, *c.DeepCopy())
	}
	request, in := modelmount.Request{Many: sources, Confidential: pod.Model().Confidential, Targets: []string{mainContainer}}, pod.inputs
	in.Cache, in.Containers = nil, containers
	result, err := modelmount.Inject(&pod.Template, pod.workload.Resolved.Service.Namespace, request, in, cfg)
	if err != nil || !request.Downloads() {
		return nil, false, err
	}
	m := &pod.Mounted
	if len(result.Access.PullSecrets) == 0 { // The model or an earlier adapter may be in a registry.
		result.Access.PullSecrets = m.Access.PullSecrets
	}
	m.Access, m.AccessError, m.SharedCA = result.Access, cmp.Or(m.AccessError, result.AccessError), m.SharedCA || result.SharedCA
	return &spec.InitContainers[len(spec.InitContainers)-1], result.Reporter != "", nil
}
