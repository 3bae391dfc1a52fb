// Package modelpod acts on the annotations of a model's pod. Controllers use it on pod templates,
// and the pod webhook on pods, so every function is idempotent.
package modelpod

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// TemplateLabel tells the pods of one template from another's. It also marks a pod as complete,
	// so that the pod webhook is not called for it.
	TemplateLabel = "berth.serving.kserve.io/template"
	// RevisionLabel is Knative's name for the revision of a pod.
	RevisionLabel = "serving.knative.dev/revision"
	// AggregateAnnotation has Knative's queue-proxy serve the model's metrics with its own.
	AggregateAnnotation = "serving.kserve.io/enable-metric-aggregation"
	// DefaultPort is where a server that declares no port listens.
	DefaultPort = 8080

	scrapeAnnotation      = "serving.kserve.io/enable-prometheus-scraping"
	acceleratorAnnotation = "serving.kserve.io/gke-accelerator"

	queueProxyPort = 9091
	aggregatePort  = 9088
	istioProxyUID  = 1337
)

// MetricsPortAnnotation names the port of a pod's metrics.
const MetricsPortAnnotation = "prometheus.kserve.io/port"

// MetricsEndpoint returns where the server of a pod with these annotations exposes its metrics.
func MetricsEndpoint(annotations map[string]string) (port int32, path string) {
	given := settings.Text(strings.TrimSpace(annotations[MetricsPortAnnotation]))
	return ptr.Deref(given.Count(), DefaultPort), cmp.Or(strings.TrimSpace(annotations["prometheus.kserve.io/path"]), "/metrics")
}

// Decorate adds the accelerator's node selector and the annotations for scraping.
func Decorate(pod *corev1.PodTemplateSpec, cfg *settings.Settings) {
	if accelerator := pod.Annotations[acceleratorAnnotation]; accelerator != "" && slices.ContainsFunc(pod.Spec.Containers, WantsNvidiaGPU) {
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector["cloud.google.com/gke-accelerator"] = accelerator
	}
	enabled := func(annotation string, fallback settings.Switch) bool {
		defaultAnnotation(pod, annotation, strconv.FormatBool(bool(fallback)))
		return strings.EqualFold(strings.TrimSpace(pod.Annotations[annotation]), "true")
	}
	aggregate, scrape := enabled(AggregateAnnotation, cfg.MetricsAggregator.Aggregate), enabled(scrapeAnnotation, cfg.MetricsAggregator.Scrape)

	// Only Knative pods have a queue-proxy. Others are scraped at the server itself.
	port, path := MetricsEndpoint(pod.Annotations)
	if _, knative := pod.Labels[RevisionLabel]; knative && aggregate {
		aggregateAt(podspec.Container(pod.Spec.Containers, queueProxy), port, path)
		port, path = aggregatePort, "/metrics"
	} else if knative {
		port, path = queueProxyPort, "/metrics"
	}
	if scrape {
		defaultAnnotation(pod, "prometheus.io/port", strconv.Itoa(int(port)))
		defaultAnnotation(pod, "prometheus.io/path", path)
	}
}

func aggregateAt(proxy *corev1.Container, port int32, path string) {
	if proxy == nil {
		return
	}
	podspec.SetEnv(proxy,
		corev1.EnvVar{Name: "AGGREGATE_PROMETHEUS_METRICS_PORT", Value: strconv.Itoa(aggregatePort)},
		corev1.EnvVar{Name: "KSERVE_CONTAINER_PROMETHEUS_METRICS_PORT", Value: strconv.Itoa(int(port))},
		corev1.EnvVar{Name: "KSERVE_CONTAINER_PROMETHEUS_METRICS_PATH", Value: podspec.Literal(path)},
	)
	if !slices.ContainsFunc(proxy.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == aggregatePort }) {
		proxy.Ports = append(proxy.Ports, corev1.ContainerPort{Name: "aggr-metric", ContainerPort: aggregatePort, Protocol: corev1.ProtocolTCP})
	}
}

func defaultAnnotation(pod *corev1.PodTemplateSpec, key, value string) {
	if !metav1.HasAnnotation(pod.ObjectMeta, key) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
}

// WantsNvidiaGPU reports whether c has a limit on whole or partitioned NVIDIA GPUs.
func WantsNvidiaGPU(c corev1.Container) bool {
	for name := range c.Resources.Limits {
		if name == "nvidia.com/gpu" || strings.HasPrefix(string(name), "nvidia.com/mig") {
			return true
		}
	}
	return false
}

// PassIstioCNI runs the initializer as the user of Istio's proxy. Istio's CNI sends everyone else's
// traffic to that proxy, which does not run yet while the model is downloaded.
func PassIstioCNI(pod *corev1.PodTemplateSpec) {
	initializer := podspec.Container(pod.Spec.InitContainers, modelmount.InitializerName)
	var injected struct {
		Containers []string `json:"containers"`
	}
	if initializer == nil || pod.Annotations[modelmount.UIDAnnotation] != "" ||
		podspec.Container(pod.Spec.InitContainers, "istio-init") != nil ||
		pod.Annotations["sidecar.istio.io/interceptionMode"] != "REDIRECT" ||
		json.Unmarshal([]byte(pod.Annotations["sidecar.istio.io/status"]), &injected) != nil || len(injected.Containers) == 0 {
		return
	}
	uid := int64(istioProxyUID)
	if proxy := podspec.Container(pod.Spec.Containers, injected.Containers[0]); proxy != nil && proxy.SecurityContext != nil {
		uid = ptr.Deref(proxy.SecurityContext.RunAsUser, uid)
	}
	podspec.RunAs(initializer, uid)
}
