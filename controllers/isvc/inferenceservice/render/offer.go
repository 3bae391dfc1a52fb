package render

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/contract/offer"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

// openAIPaths has the path before /v1 for each type of server that speaks OpenAI's API.
var openAIPaths = map[string]string{vllmServer: "/", "huggingfaceserver": "/openai"}

// nameFlags set the name under which those servers know their model.
var nameFlags = []string{"--served-model-name", "--model_name", "--model-name", "--alias"}

// Offer tells the gateway of the service's model, or is nil if its server does not speak OpenAI's API.
func (res *Resolved) Offer() *offer.Offer {
	predictor := res.Components[0]
	prefix := res.Service.Annotations[serving.OpenAIPathAnnotation]
	if runtime := predictor.runtime; runtime.Spec != nil {
		prefix = cmp.Or(prefix, runtime.Annotations[serving.OpenAIPathAnnotation], openAIPaths[runtime.ServerType()])
	}
	server := podspec.Container(predictor.Template.Spec.Containers, v1beta1.ServerContainer)
	if prefix = strings.TrimSpace(prefix); prefix == "" || server == nil {
		return nil
	}
	return &offer.Offer{Models: []string{cmp.Or(servedName(server), res.Service.Name)}, Path: strings.TrimSuffix(path.Clean("/"+prefix), "/")}
}

// servedName returns the value of the last of nameFlags, or nothing.
func servedName(server *corev1.Container) (name string) {
	line := slices.Concat(server.Command, server.Args)
	for i, arg := range line {
		switch flag, value, hasValue := strings.Cut(arg, "="); {
		case !slices.Contains(nameFlags, flag):
		case hasValue:
			name = value
		case i+1 < len(line):
			name = line[i+1]
		}
	}
	return name
}

// GatewayOnly returns the policy that closes the service's pods to all but the gateway.
func (res *Resolved) GatewayOnly() *networkingv1.NetworkPolicy {
	svc, own := res.Service, map[string]string{v1beta1.ServiceLabel: res.Service.Name}
	meta := metav1.ObjectMeta{Namespace: svc.Namespace, Name: names.Label(svc.Name, "-isvc-gateway-only"), Labels: maps.Clone(own)}
	return offer.GatewayOnly(meta, metav1.LabelSelector{MatchLabels: own}, res.Settings.Installation.Namespace)
}
