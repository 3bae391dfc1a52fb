// Package offer is how a manager tells the gateway of a language model: it labels the workload's
// Service, and writes an Offer on it. The gateway then needs no manager, and none of its CRDs.
//
// A tenant can write an Offer too. So an Offer names no address, only pods of its own namespace.
package offer

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
)

const (
	// Label is "true" on a Service that has an Offer.
	Label = "berth.serving.kserve.io/language-model"
	// Annotation holds the Offer as JSON.
	Annotation = "berth.serving.kserve.io/offer"
	// GatewayLabel is "true" on the gateway's pods.
	GatewayLabel = "berth.serving.kserve.io/llm-gateway"
)

// An Offer says which names a service answers to, and where. Either side may be the newer, so fields are only ever added.
type Offer struct {
	// Models has the model's name, and then those of its adapters.
	Models []string `json:"models"`
	// Path comes before /v1 in the server's paths.
	Path string `json:"path,omitempty"`
	// Group and Weight are as in router.route.
	Group  string `json:"group,omitempty"`
	Weight int32  `json:"weight,omitempty"`
	// TLS is set if the servers speak HTTPS.
	TLS *TLS `json:"tls,omitempty"`
	// Metrics is set for an engine whose metrics have other names than the built-in ones'.
	Metrics *v1alpha2.EngineMetrics `json:"metrics,omitempty"`

	// Revisions has the stable pods first, and then each canary's.
	Revisions []Revision `json:"revisions"`
	// Trial is set while a manager judges the second of Revisions against the first, as package report says.
	Trial string `json:"trial,omitempty"`
	// ActivatorPort is the name of the Service's port, while requests must pass through the activator.
	ActivatorPort *string `json:"activatorPort,omitempty"`
}

// TLS says how to check a server's certificate.
type TLS struct {
	// Authority is a certificate in PEM.
	Authority  string `json:"authority"`
	ServerName string `json:"serverName"`
}

// Config returns nil for nil.
func (t *TLS) Config() *tls.Config {
	if t == nil {
		return nil
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: t.ServerName}
	config.RootCAs.AppendCertsFromPEM([]byte(t.Authority))
	return config
}

// Pods is one port of some pods.
type Pods struct {
	Selector map[string]string  `json:"selector"`
	Port     intstr.IntOrString `json:"port"`
}

// PodsOf returns what the first port of a Service leads to.
func PodsOf(s *corev1.Service) Pods {
	pods := Pods{Selector: s.Spec.Selector}
	if len(s.Spec.Ports) > 0 {
		pods.Port = cmp.Or(s.Spec.Ports[0].TargetPort, intstr.FromInt32(s.Spec.Ports[0].Port))
	}
	return pods
}

// A Revision is pods that get a share of the requests.
type Revision struct {
	Pods
	Percent int64 `json:"percent"`
	// Picker is set if they have an endpoint picker.
	Picker *Pods `json:"picker,omitempty"`
}

// WriteOn puts the offer on a Service.
func (o *Offer) WriteOn(s *corev1.Service) {
	text, _ := json.Marshal(o) // Strings and numbers always marshal.
	s.Labels = labels.Merge(s.Labels, labels.Set{Label: "true"})
	s.Annotations = labels.Merge(s.Annotations, labels.Set{Annotation: string(text)})
}

// Of returns a Service's offer, or nil.
func Of(s *corev1.Service) *Offer {
	var o Offer
	if s.Labels[Label] != "true" || json.Unmarshal([]byte(s.Annotations[Annotation]), &o) != nil || len(o.Revisions) == 0 {
		return nil
	}
	return &o
}

const publishers, models = "publishers/", "/models/"

// Qualify returns the name of a model that no other namespace can have.
func Qualify(namespace, model string) string { return publishers + namespace + models + model }

// Unqualify undoes Qualify, and reports whether name was its result.
func Unqualify(name string) (namespace, model string, qualified bool) {
	rest, qualified := strings.CutPrefix(name, publishers)
	namespace, model, found := strings.Cut(rest, models)
	return namespace, model, qualified && found && !strings.Contains(namespace, "/")
}

// GatewayOnly returns the policy that closes some pods to all but each other, the gateway, and the managers,
// which send samples and read metrics. Both run in the namespace system.
func GatewayOnly(meta metav1.ObjectMeta, pods metav1.LabelSelector, system string) *networkingv1.NetworkPolicy {
	berth := &metav1.LabelSelector{MatchLabels: labels.Set{corev1.LabelMetadataName: system}}
	return &networkingv1.NetworkPolicy{ObjectMeta: meta, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: pods, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress: []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{
			{PodSelector: &pods},
			{NamespaceSelector: berth, PodSelector: &metav1.LabelSelector{MatchLabels: labels.Set{GatewayLabel: "true"}}},
			{NamespaceSelector: berth, PodSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: "app.kubernetes.io/name", Operator: metav1.LabelSelectorOpIn, Values: []string{"isvc-manager", "llmisvc-manager"}},
			}}},
		}}},
	}}
}
