package modelpod

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

const (
	queueProxy      = "queue-proxy"
	configDir       = "/mnt/configs"
	podNameVariable = "POD_NAME"
)

// Front returns the container that gets a pod's requests.
func Front(containers []corev1.Container) *corev1.Container {
	return cmp.Or(podspec.Container(containers, v1beta1.TransformerContainer), podspec.Container(containers, v1beta1.ServerContainer), &containers[0])
}

// Inject adds the sidecar to pod, unless that has a container of its name.
func (s Sidecar) Inject(pod *corev1.PodTemplateSpec, namespace string, access SidecarAccess, cfg *settings.Settings) {
	if s.IsEmpty() || len(pod.Spec.Containers) == 0 || podspec.Container(pod.Spec.Containers, sidecarapi.Container) != nil {
		return
	}
	c := corev1.Container{
		Name: sidecarapi.Container, Image: cfg.Agent.Image, Resources: cfg.Agent.Requirements(),
		SecurityContext: cmp.Or(pod.Spec.Containers[0].SecurityContext.DeepCopy(), podspec.Unprivileged()),
		Ports: []corev1.ContainerPort{
			{Name: "agent-port", ContainerPort: sidecarapi.Port, Protocol: corev1.ProtocolTCP},
			{Name: "agent-metrics", ContainerPort: sidecarapi.AdminPort, Protocol: corev1.ProtocolTCP},
		},
	}
	front, port := Front(pod.Spec.Containers), int32(DefaultPort)
	if len(front.Ports) > 0 {
		port = front.Ports[0].ContainerPort
	}
	addProbe(&c, front, podspec.Container(pod.Spec.Containers, queueProxy))
	if s.Models != "" {
		addPuller(&c, pod, s.Models)
		modelmount.ReachRegistries(&pod.Spec, &c, access.PullSecrets, cfg)
		signaturepolicy.Enforce(pod, &c)
	}
	if s.Batcher != nil {
		addBatcher(&c, s.Batcher)
	}
	if s.Logger != nil {
		s.addLogger(&c, pod, namespace, cfg)
	}
	c.Args = append(c.Args, "--component-port", strconv.Itoa(int(port)))
	for _, account := range access.Accounts {
		modelmount.Authorize(pod, namespace, &c, account, cfg)
	}
	pod.Spec.Containers = append(pod.Spec.Containers, c)
}

// addProbe has the sidecar answer for the server. Under Knative it goes between the queue-proxy and the server.
func addProbe(c, server, proxy *corev1.Container) {
	get := &corev1.HTTPGetAction{
		Path: "/", Port: intstr.FromInt32(sidecarapi.Port), Scheme: corev1.URISchemeHTTP,
		HTTPHeaders: []corev1.HTTPHeader{{Name: "K-Network-Probe", Value: "queue"}},
	}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}
	switch probe := server.ReadinessProbe; {
	case proxy != nil:
		c.Env = slices.Clone(proxy.Env)
		podspec.SetEnv(proxy, corev1.EnvVar{Name: "USER_PORT", Value: strconv.Itoa(sidecarapi.Port)})
	case probe != nil && (probe.HTTPGet != nil || probe.TCPSocket != nil):
		probe = asAdmitted(probe, server.Ports)
		text, _ := json.Marshal(probe) // a probe always marshals
		podspec.DefaultEnv(c, sidecarapi.ProbeVariable, podspec.Literal(string(text)))
		c.ReadinessProbe.TimeoutSeconds = probe.TimeoutSeconds
		if probe.HTTPGet != nil {
			get.Path = probe.HTTPGet.Path
		}
	}
	podspec.DefaultEnv(c, sidecarapi.ProbeVariable, "")
}

// asAdmitted returns a probe with the API server's defaults, and a number for its port.
func asAdmitted(probe *corev1.Probe, ports []corev1.ContainerPort) *corev1.Probe {
	p := probe.DeepCopy()
	p.TimeoutSeconds, p.PeriodSeconds = cmp.Or(p.TimeoutSeconds, 1), cmp.Or(p.PeriodSeconds, 10)
	p.SuccessThreshold, p.FailureThreshold = cmp.Or(p.SuccessThreshold, 1), cmp.Or(p.FailureThreshold, 3)
	resolve := func(port *intstr.IntOrString) {
		if i := slices.IndexFunc(ports, func(c corev1.ContainerPort) bool { return c.Name != "" && c.Name == port.StrVal }); i >= 0 {
			*port = intstr.FromInt32(ports[i].ContainerPort)
		}
	}
	if get := p.HTTPGet; get != nil {
		get.Path, get.Scheme = cmp.Or(get.Path, "/"), cmp.Or(get.Scheme, corev1.URISchemeHTTP)
		resolve(&get.Port)
	} else {
		resolve(&p.TCPSocket.Port)
	}
	return p
}

func addPuller(c *corev1.Container, template *corev1.PodTemplateSpec, configMap string) {
	pod := &template.Spec
	c.Args = append(c.Args, "--enable-puller", "--config-dir", configDir, "--model-dir", modelmount.DefaultPath)
	server := cmp.Or(podspec.Container(pod.Containers, v1beta1.ServerContainer), &pod.Containers[0])
	models := corev1.VolumeMount{Name: modelmount.PullerVolume, MountPath: modelmount.DefaultPath}
	if own := podspec.Mount(server, models.MountPath); own != nil {
		models.Name, models.SubPath = own.Name, own.SubPath // the owner has chosen where downloads go
	} else {
		podspec.AddVolume(pod, corev1.Volume{Name: models.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		podspec.AddMount(server, corev1.VolumeMount{Name: models.Name, MountPath: models.MountPath, ReadOnly: signaturepolicy.RulesOf(template) != ""})
	}
	podspec.AddMount(c, models)
	mountConfigMap(c, pod, corev1.VolumeMount{Name: "model-config", MountPath: configDir}, configMap, nil)
}

func mountConfigMap(c *corev1.Container, pod *corev1.PodSpec, mount corev1.VolumeMount, name string, optional *bool) {
	podspec.AddVolume(pod, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Optional: optional},
	}})
	podspec.AddMount(c, mount)
}

// addFlag skips a flag without a value.
func addFlag(c *corev1.Container, name, value string) {
	if value = strings.TrimSpace(value); value != "" {
		c.Args = append(c.Args, name, podspec.Literal(value))
	}
}

func count(n *int32) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(int(*n))
}

func addBatcher(c *corev1.Container, b *v1beta1.Batcher) {
	c.Args = append(c.Args, "--enable-batcher")
	addFlag(c, "--max-batchsize", count(b.MaxBatchSize))
	addFlag(c, "--max-latency", count(b.MaxLatency))
	if ptr.Deref(b.Timeout, 0) > 0 {
		podspec.DefaultEnv(c, sidecarapi.BatchTimeoutVariable, count(b.Timeout))
	}
}

func (s Sidecar) addLogger(c *corev1.Container, pod *corev1.PodTemplateSpec, namespace string, cfg *settings.Settings) {
	l, defaults := s.Logger, cfg.Logger
	// A pod has no name yet when it is admitted.
	podspec.SetEnv(c, corev1.EnvVar{Name: podNameVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}})
	addFlag(c, "--log-url", s.LogURL(cfg))
	c.Args = append(c.Args, "--source-uri", "$("+podNameVariable+")", "--log-mode", string(cmp.Or(l.Mode, v1beta1.LogAll)),
		"--inference-service", pod.Labels[v1beta1.ServiceLabel], "--namespace", namespace,
		"--endpoint", pod.Labels["endpoint"], "--component", pod.Labels[v1beta1.ComponentLabel])
	if s.LogsToStore(cfg) {
		store := ptr.Deref(l.Storage, v1beta1.LoggerStorageSpec{})
		addFlag(c, "--log-store-path", ptr.Deref(store.Path, defaults.Storage.Path))
		addFlag(c, "--log-store-format", cmp.Or(store.Parameters["format"], string(defaults.Storage.Parameters["format"])))
		addFlag(c, "--log-marshaller-url", ptr.Deref(l.MarshallerURL, defaults.MarshallerURL))
		addFlag(c, "--log-batch-size", cmp.Or(count(l.BatchSize), string(defaults.BatchSize)))
		addFlag(c, "--log-batch-interval", ptr.Deref(l.BatchInterval, string(defaults.BatchInterval)))
	}
	var annotations []string
	for _, key := range l.MetadataAnnotations {
		if value, found := pod.Annotations[strings.TrimSpace(key)]; found {
			annotations = append(annotations, strings.TrimSpace(key)+"="+value)
		}
	}
	addFlag(c, "--metadata-headers", strings.Join(l.MetadataHeaders, ","))
	addFlag(c, "--metadata-annotations", strings.Join(annotations, ","))
	addFlag(c, "--logger-ca-cert-file", defaults.CACertFile)
	c.Args = append(c.Args, "--logger-tls-skip-verify="+strconv.FormatBool(bool(defaults.TLSSkipVerify)))
	if defaults.CABundle != "" {
		mountConfigMap(c, &pod.Spec, corev1.VolumeMount{Name: "agent-ca-bundle", MountPath: sidecarapi.LoggerAuthorityDir, ReadOnly: true}, defaults.CABundle, new(true))
	}
}
