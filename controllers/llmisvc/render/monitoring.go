package render

import (
	"strconv"
	"strings"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/servingcert"
)

const (
	monitoringComponent = "monitoring"
	// metricsReader is the ClusterRole, from the chart, that may read /metrics.
	metricsReader = "berth-llmisvc-metrics-reader"
)

// WantsMonitors reports whether the service should be scraped, where the Prometheus Operator runs.
func (res *Resolved) WantsMonitors() bool {
	if wanted, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(res.Service.Annotations[v1beta1.PodMonitorAnnotation]))); err == nil {
		return wanted
	}
	return !bool(res.Settings.LLM.Service.DisableMonitors)
}

// WantsPickerMonitor reports whether the scheduler should be scraped too. The administrator must
// allow that: its token is in the tenant's namespace, and opens every /metrics that asks Kubernetes.
func (res *Resolved) WantsPickerMonitor() bool {
	return bool(res.Settings.LLM.Service.MonitorPickers) && res.AuthBinding() != nil
}

// withOwnName narrows a selector of the pool's pods to this service's.
func (res *Resolved) withOwnName(selector map[string]string) map[string]string {
	delete(selector, NameLabel)
	selector[ServiceLabel] = res.Service.Name
	return selector
}

func secretKey(name, key string) *corev1.SecretKeySelector {
	return &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key}
}

func (res *Resolved) nameTarget() monitoringv1.RelabelConfig {
	return monitoringv1.RelabelConfig{TargetLabel: "llm_isvc_name", Replacement: new(res.Service.Name)}
}

// PodMonitor scrapes the model servers. Their ports have no names, so each is picked by its number.
func (res *Resolved) PodMonitor(bothSlots bool) *monitoringv1.PodMonitor {
	endpoint := monitoringv1.PodMetricsEndpoint{Path: "/metrics", Scheme: new(monitoringv1.Scheme(res.scheme())), RelabelConfigs: []monitoringv1.RelabelConfig{
		{Action: "keep", SourceLabels: []monitoringv1.LabelName{"__meta_kubernetes_pod_container_port_number"}, Regex: strconv.Itoa(serverPort)},
		{SourceLabels: []monitoringv1.LabelName{"__meta_kubernetes_pod_label_llm_d_ai_role"}, TargetLabel: "llm_isvc_role"},
		res.nameTarget(),
	}}
	if res.TLS {
		endpoint.TLSConfig = &monitoringv1.SafeTLSConfig{
			CA: monitoringv1.SecretOrConfigMap{Secret: secretKey(res.CertificateName(), servingcert.AuthorityKey)}, ServerName: &res.Hosts(res.ServiceName())[0],
		}
	}
	pods := metav1.LabelSelector{MatchLabels: res.withOwnName(res.servingPods())}
	if bothSlots {
		delete(pods.MatchLabels, servingLabel)
		pods.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: servingLabel, Operator: metav1.LabelSelectorOpExists}}
	}
	return &monitoringv1.PodMonitor{ObjectMeta: res.meta(res.name("-kserve"), monitoringComponent), Spec: monitoringv1.PodMonitorSpec{
		Selector: pods, PodMetricsEndpoints: []monitoringv1.PodMetricsEndpoint{endpoint},
	}}
}

// PickerMonitor scrapes the scheduler, which asks for a token. That belongs to an account which may
// do nothing else: Prometheus's own must not be sent to a tenant's pod.
func (res *Resolved) PickerMonitor() ([]client.Object, *rbacv1.ClusterRoleBinding) {
	name := res.name("-epp-metrics")
	token := &corev1.Secret{ObjectMeta: res.meta(name, monitoringComponent), Type: corev1.SecretTypeServiceAccountToken}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: name}
	endpoint := monitoringv1.Endpoint{Port: "metrics", Path: "/metrics", RelabelConfigs: []monitoringv1.RelabelConfig{res.nameTarget()}}
	endpoint.Authorization = &monitoringv1.SafeAuthorization{Credentials: secretKey(name, corev1.ServiceAccountTokenKey)}
	monitor := &monitoringv1.ServiceMonitor{ObjectMeta: res.meta(name, monitoringComponent), Spec: monitoringv1.ServiceMonitorSpec{
		Selector: metav1.LabelSelector{MatchLabels: res.labels(schedulerComponent)}, Endpoints: []monitoringv1.Endpoint{endpoint},
	}}
	return []client.Object{&corev1.ServiceAccount{ObjectMeta: res.meta(name, monitoringComponent)}, token, monitor}, res.clusterBinding(metricsBinding, metricsReader, name)
}
